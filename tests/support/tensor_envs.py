"""A user's `TensorEnv`s, whose rows can be checked on paper. `tensor_env` gives the overrides for one."""

import math

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from rlexp.agents import OffPolicyAgent, OnPolicyAgent
from rlexp.envs import TensorEnv
from rlexp.learners.ppo import PPO
from rlexp.learners.td3 import TD3

LIMIT = 5


class Trail(TensorEnv):
    """It shows (tag, age, sum of the actions), pays tag + age, and terminates at the age ⌈8·tag⌉.

    The tag is uniform, so with the time limit an episode may terminate, be truncated, or both.
    A `deaf` one takes every action for 0.
    """

    observation_space = spaces.Box(-100, 100, (3,))

    def __init__(self, box=False, deaf=False):
        self.action_space, self.heard = spaces.Box(0, 4, (1,)) if box else spaces.Discrete(3), float(not deaf)

    def initial_state(self, n):
        return {"tag": 1 - torch.rand(n), "age": torch.zeros(n, dtype=torch.int64), "sum": torch.zeros(n)}

    def transition(self, state, action):
        state["age"] += 1
        state["sum"] += self.heard * action.reshape(-1)
        info = {
            "age": state["age"],
            "is_success": state["tag"] < 0.5,
            "violation": torch.stack([state["age"] > 1] * 2, 1),
        }
        return state, state["tag"] + state["age"] - 1, state["age"] >= 8 * state["tag"], info

    def observe(self, state):
        return torch.stack([state["tag"], state["age"].float(), state["sum"]], 1)


def assert_rows_of_trail(rows, pushes):
    """Of columns that are (steps, environments, …) from the first step on. `pushes` are the actions as it got them."""
    (tag, age, total), close = np.moveaxis(rows["obs"], 2, 0), np.testing.assert_allclose
    close(rows["next_obs"], np.stack([tag, age + 1, total + pushes], 2), atol=1e-5)
    close(rows["reward"], tag + age, atol=1e-5)
    terminated, truncated = age + 1 >= 8 * tag, age + 1 == LIMIT
    assert (rows["terminated"] == terminated).all() and (rows["truncated"] == truncated).all()
    assert (terminated & ~truncated).any() and (truncated & ~terminated).any()
    ended = (terminated | truncated)[:-1]
    assert (rows["obs"][1:][~ended] == rows["next_obs"][:-1][~ended]).all()
    assert not rows["obs"][1:][ended][:, 1:].any() and not rows["obs"][0, :, 1:].any()
    episodes = set(zip(tag.ravel(), rows["episode_id"].ravel(), strict=True))
    assert len(episodes) == len(np.unique(tag)) == len(np.unique(rows["episode_id"])) == tag.shape[1] + ended.sum()


class Guess(TensorEnv):
    """One step, which pays 1 for the sign of what it shows."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def initial_state(self, n):
        return {"shown": 2 * torch.rand(n, 1) - 1}

    def transition(self, state, action):
        right = (state["shown"][:, 0] > 0) == (action == 1)
        return state, right, torch.ones_like(right)

    def observe(self, state):
        return state["shown"]


class NumPyGuess(Guess):
    def initial_state(self, n):
        return {"shown": torch.from_numpy(self.np_random.uniform(-1, 1, (n, 1))).float()}


ACTION_SPACES = {
    "from_minus_one": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 5], start=[1, -2]),
    "multi_binary": spaces.MultiBinary(3),
    "whole_box": spaces.Box(-1, 2, (2,), np.int32),
    "matrix": spaces.Box(-0.5, 0.25, (2, 2), np.float64),
    "dict": spaces.Dict(turn=spaces.Discrete(2, start=4), parts=spaces.Tuple([spaces.MultiDiscrete([3, 2])])),
}
_AGE, _PAIR = spaces.Discrete(LIMIT + 1, start=2), spaces.MultiDiscrete([2, 3], start=[0, 5])
OBSERVATION_SPACES = {
    "discrete": _AGE,
    "multi_discrete": _PAIR,
    "tuple": spaces.Tuple([_AGE, _PAIR]),
    "dict": spaces.Dict(age=_AGE, grid=spaces.Box(0, 9, (2, 2), np.float64), flags=spaces.MultiBinary(2)),
    "image": spaces.Box(0, 255, (8, 8, 1), np.uint8),
    "image_and_more": spaces.Dict(age=_AGE, image=spaces.Box(0, 255, (8, 8, 1), np.uint8), x=spaces.Box(0, 9, (1,))),
}


class Shapes(TensorEnv):
    """It draws nothing, shows its age in any space, and pays a number that tells its actions apart."""

    def __init__(self, sees="discrete", does="from_minus_one"):
        self.observation_space, self.action_space = OBSERVATION_SPACES[sees], ACTION_SPACES[does]

    def initial_state(self, n):
        return {"age": torch.zeros(n, dtype=torch.int64)}

    def transition(self, state, action):
        numbers = torch.cat(list(_flat(self.action_space, action, len(state["age"]))), 1)
        reward = (numbers * torch.arange(1, 1 + numbers.shape[1]).square()).sum(1)
        return {"age": state["age"] + 1}, reward, state["age"] < 0

    def observe(self, state):
        return _shown(self.observation_space, state["age"])


def _flat(space, action, n):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _flat(space[key], action[key], n)
    else:
        assert (action.shape, str(action.dtype)) == ((n, *space.shape), f"torch.{space.dtype}")
        yield action.reshape(n, -1).float()


def _shown(space, age):
    if isinstance(space, spaces.Dict):
        return {key: _shown(part, age) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_shown(part, age) for part in space)
    if isinstance(space, spaces.Discrete):
        return age + 2
    if isinstance(space, spaces.MultiDiscrete):
        return torch.stack([age % 2, age % 3 + 5], 1)
    values = (age[:, None] + torch.arange(math.prod(space.shape))).reshape(-1, *space.shape)
    return values % 2 == 0 if isinstance(space, spaces.MultiBinary) else values.to(getattr(torch, str(space.dtype)))


class Spoilt(TensorEnv):
    """It never ends, and in its step number `at` the `fault` strikes the last environment."""

    def __init__(self, fault, at=1, box=False):
        self.observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), cell=spaces.Discrete(3))
        self.action_space, self.fault, self.at = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2), fault, at
        self.prices = torch.arange(4.0)

    def initial_state(self, n):
        state = {"age": torch.zeros(n), "last": torch.arange(n) == n - 1}
        return {
            "no_dictionary": state["age"],
            "shared_state": state | {"age": torch.zeros(())},
            "bfloat16": state | {"age": state["age"].bfloat16()},
        }.get(self.fault, state)

    def _spoilt(self, state, fault, good, bad):
        return torch.where(state["last"] & (state["age"] == self.at), bad, good) if fault == self.fault else good

    def transition(self, state, action):
        state["age"] += 1
        reward = self._spoilt(state, "reward", self.prices[(action.reshape(-1) + 1).long()], math.nan)
        ended, info = reward < 0, {"cost": self._spoilt(state, "info", state["age"], math.inf)}
        return {
            "two_results": (state, reward),
            "lost_state": ({"age": state["age"]}, reward, ended),
            "state_type": (state | {"age": state["age"].double()}, reward, ended),
            "reward_shape": (state, reward[:, None], ended),
            "reward_number": (state, 1.0, ended),
            "terminated_type": (state, reward, ended.float()),
            "info_number": (state, reward, ended, {"cost": 1.0}),
        }.get(self.fault, (state, reward, ended, info))

    def observe(self, state):
        x = torch.stack([self._spoilt(state, "obs", state["age"].sin(), math.nan), state["age"].cos()], 1)
        cell = self._spoilt(state, "choice", state["age"].long() % 3, 7)
        return {
            "obs_shape": {"x": x[:, :1], "cell": cell},
            "obs_type": {"x": x, "cell": cell.float()},
            "obs_missing": {"x": x},
        }.get(self.fault, {"x": x, "cell": cell})


class FussyEncoder(torch.nn.Module):
    """For `Spoilt`. It fails if it meets NaN or a choice outside the space, or has learned from NaN."""

    def __init__(self, space):
        super().__init__()
        self.cells, self.x = torch.nn.Embedding(3, 2), torch.nn.Linear(2, 2)

    def forward(self, obs):
        return self.cells(obs["cell"]) + self.x(obs["x"]) + self.cells(self.x(obs["x"])[:, 0].tanh().abs().long())


class Branching(Trail):
    """The same task, written so that it cannot be captured."""

    def transition(self, state, action):
        state, reward, terminated, info = super().transition(state, action)
        return state, reward if reward.max() >= 0 else -reward, terminated, info


class BranchingEncoder(torch.nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, obs):
        return obs if obs.max() >= 0 else -obs


class Restarting(Trail):
    def transition(self, state, action):
        state, reward, terminated, _ = super().transition(state, action)
        return state, reward, terminated, {"restart_exploration": terminated}


class Goals(TensorEnv):
    """A walk on a line, towards a goal that it never reaches."""

    observation_space = spaces.Dict(dict.fromkeys(("achieved_goal", "desired_goal", "observation"), spaces.Box(-9, 9)))
    action_space = spaces.Box(-1, 1)

    def initial_state(self, n):
        return {"place": torch.rand(n, 1)}

    def transition(self, state, action):
        return {"place": state["place"] + action}, -torch.ones(len(action)), action[:, 0] > 2

    def observe(self, state):
        return {"achieved_goal": state["place"], "desired_goal": 0 * state["place"] + 9, "observation": state["place"]}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(-1) - 1.0


class OwnStep(Trail):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, -reward, *rest


class Tables(Guess):
    """It keeps tensors in every way that it may."""

    scale = torch.ones(1)

    def __init__(self):
        self.layer, self.by_name, self.in_order = torch.nn.Linear(1, 1), {"a": [torch.ones(1)]}, (torch.zeros(1), "b")

    def observe(self, state):
        return self.layer(state["shown"]).tanh() * self.scale * self.by_name["a"][0] + self.in_order[0]


class OneByOneOffPolicy(OffPolicyAgent):
    """A subclass does not inherit the collector, so these take the same environments through the host."""


class OneByOneOnPolicy(OnPolicyAgent):
    pass


class _Rewriting:
    def finish_piece(self, piece):
        piece["reward"][:] = piece.size
        return piece


class RewritingPPO(_Rewriting, PPO):
    pass


class RewritingTD3(_Rewriting, TD3):
    pass


def tensor_env(name, **kwargs):
    return [f"env={__name__}:{name}-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


for _kind in (Trail, Guess, NumPyGuess, Shapes, Branching, Restarting, Goals, OwnStep, Tables):
    gymnasium.register(f"{_kind.__name__}-v0", _kind, max_episode_steps=LIMIT)
gymnasium.register("Spoilt-v0", Spoilt)
gymnasium.register("MadeTrail-v0", lambda: Trail(), max_episode_steps=LIMIT)
gymnasium.register("MadeOwnStep-v0", lambda: OwnStep(), max_episode_steps=LIMIT)
