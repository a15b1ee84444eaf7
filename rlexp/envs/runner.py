"""One environment, played in rows, with a record that can bring it back to the middle of an episode."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError
from rlexp.core.masks import MASK, forbidden_by
from rlexp.core.tree import Tree
from rlexp.envs.contract import first_observation, refuse_old_step
from rlexp.envs.curriculum import Staged
from rlexp.envs.wrappers import Env as Env
from rlexp.envs.wrappers import layers

Purpose = Literal["train", "eval", "test"]
_PURPOSES: tuple[Purpose, ...] = ("train", "eval", "test")

LONGEST_RECORD = 1_000_000
"""Actions are recorded for this many steps of an episode, so an endless one cannot fill the memory."""

VIOLATION = "violation"
"""The key of a step's info that counts the constraints which the step broke."""

READ_FROM_INFO = ("metrics", "is_success", "life_lost", "restart_exploration")
"""What the run reads from a step's info, besides what `add_up` does."""

REDUCTIONS: dict[str, Callable[[float, float, int], float]] = {
    "sum": lambda so_far, value, count: so_far + value,
    "last": lambda so_far, value, count: value,
    "mean": lambda so_far, value, count: so_far + (value - so_far) / count,
    "min": lambda so_far, value, count: min(so_far, value),
    "max": lambda so_far, value, count: max(so_far, value),
}
"""For `env.info_keys`: an episode's figure after its step number `count`, from the figure before and the new value."""

PreResetCalls = dict[str, Any]
"""What an episode is told before it begins: each layer's method of that name, if it has one, gets the value."""

SET_STAGE, SET_TRAINING_RETURN = "set_stage", "set_training_return"


def episode_seed(rng: np.random.Generator, purpose: Purpose) -> int:
    """A seed below 2³¹, which any simulator accepts. Its last two bits keep the purposes apart."""
    return 4 * (int(rng.bit_generator.random_raw()) >> 35) + _PURPOSES.index(purpose)


def next_episode_seed(rng: np.random.Generator, purpose: Purpose) -> int:
    """What `episode_seed` will give, with the stream left where it is."""
    state, seed = rng.bit_generator.state, episode_seed(rng, purpose)
    rng.bit_generator.state = state
    return seed


def add_up(totals: dict[str, float], info: dict[str, Any], keys: Mapping[str, str], length: int, ended: bool) -> None:
    """Bring an episode's figures up to date with the info of its step number `length`."""
    for key in dict.fromkeys([*keys, *([VIOLATION] if VIOLATION in info else [])]):
        how = keys.get(key, "sum")
        if key not in info:
            if how == "last" and (key in totals or not ended):  # some come only with an episode's end
                continue
            raise BadEnvValueError(
                f"the environment's info has no {key}, which env.info_keys names "
                f"(it has {', '.join(map(str, info)) or 'no keys'})"
            )
        value = np.asarray(info[key])
        if value.dtype.kind in "biuf" and (value.size == 1 or key == VIOLATION) and np.isfinite(value).all():
            number = float(value.sum())  # a violation may have a count for each constraint
            so_far = totals.get(key)
            totals[key] = number if so_far is None else REDUCTIONS[how](so_far, number, length)
        elif key in keys:
            raise BadEnvValueError(f"the environment's info has {key}={info[key]!r:.40}, which is no finite number")


class EnvRunner:
    """Plays episodes that each start from their own seed.

    MuJoCo and Box2D lose their state when pickled, so what is saved is the seed and the actions so far.
    An environment or wrapper with state that outlives an episode offers `state_dict` and `load_state_dict`.
    """

    def __init__(
        self, env: Env, spaces: Spaces, record: bool = False, info_keys: Mapping[str, str] | None = None
    ) -> None:
        self.env = env
        self.spaces = spaces
        self.total_reward = 0.0
        self.length = 0
        self.totals: dict[str, float] = {}  # the episode's figure for each chosen info key, and its violations
        self._record, self._info_keys = record, info_keys or {}
        self._seed = 0
        self._actions = bytearray()
        self._stateful_layers = [layer for layer in layers(env) if hasattr(layer, "state_dict")]
        self._layers_at_reset = self.layer_states()
        names = (SET_STAGE, SET_TRAINING_RETURN)
        self._listeners = [(name, layer) for layer in layers(env) for name in names if hasattr(layer, name)]
        self._pre_reset_calls: PreResetCalls = {}

    def __str__(self) -> str:
        return f"the environment {type(self.env.unwrapped).__name__}"

    @property
    def stages(self) -> list[str]:
        """Those of a task under `env.curriculum`."""
        return next((layer.stages for layer in layers(self.env) if isinstance(layer, Staged)), [])

    @property
    def listens(self) -> bool:
        """Whether it takes any of the `PreResetCalls`."""
        return bool(self._listeners)

    def reset(self, seed: int, obs: np.ndarray, calls: PreResetCalls | None = None) -> None:
        """Start an episode and write its first observation into the row `obs`."""
        self._seed, self.total_reward, self.length, self.totals = seed, 0.0, 0, {}
        self._actions.clear()
        self._layers_at_reset = self.layer_states()
        self._pre_reset_calls = {name: calls[name] for name, _ in self._listeners if calls and name in calls}
        for name, layer in self._listeners:
            if name in self._pre_reset_calls:
                getattr(layer, name)(self._pre_reset_calls[name])
        result = self.env.reset(seed=seed)
        self._encode(first_observation(result), result[1], False, obs)

    def step(self, action: np.ndarray, next_obs: np.ndarray) -> tuple[float, bool, bool, dict[str, Any]]:
        """Return the reward, both end flags and the info, and write the successor into `next_obs`."""
        codec = self.spaces.action
        if codec.continuous and not math.isfinite(sum(action.tolist())):
            raise BadEnvValueError(f"the policy chose the action {action}, which was not sent")
        try:
            observation, reward, terminated, truncated, info = self.env.step(codec.decode(action))
        except ValueError as error:
            refuse_old_step(error)
            raise
        self._encode(observation, info, terminated, next_obs)
        try:
            reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        except (TypeError, ValueError):
            raise BadEnvValueError(f"the environment gave the reward {reward!r:.60}, which is not one number") from None
        if not abs(reward) < 3e38:  # also true of NaN, and of what float32 cannot hold
            raise BadEnvValueError(f"the environment gave the reward {reward}")
        info = info or {}
        if self._info_keys or VIOLATION in info:
            add_up(self.totals, info, self._info_keys, self.length + 1, terminated or truncated)
        if self._record and self.length < LONGEST_RECORD:
            self._actions += action.tobytes()
        self.total_reward += reward
        self.length += 1
        return reward, bool(terminated), bool(truncated), info

    def _encode(self, observation: Any, info: dict[str, Any], terminated: bool, row: np.ndarray) -> None:
        codec = self.spaces.observation
        if codec.mask is not None:
            try:
                row[codec.mask] = forbidden_by(info[MASK], self.spaces.action.choices, terminated)
            except ValueError as error:
                raise BadEnvValueError(f"the environment gave {error}") from None
        try:
            codec.encode(observation, row)
        except ValueError as error:
            raise BadEnvValueError(f"{error}, the environment's own observation space") from error
        if not codec.is_finite(row):
            raise BadEnvValueError("the environment gave an observation with NaN or infinity in it")

    def state_dict(self) -> Tree:
        codec = self.spaces.action
        return {
            "seed": self._seed,
            "actions": np.frombuffer(bytes(self._actions), codec.dtype).reshape(-1, codec.width),
            "length": self.length,
            "total_reward": self.total_reward,
            "layers": self._layers_at_reset,
            "news": self._pre_reset_calls,
        }

    def replay(self, state: Tree, last_obs: np.ndarray) -> bool:
        """Play the saved episode again, and say whether that led to the same place."""
        self.restore_layers(state["layers"])
        if not self._record or len(state["actions"]) != state["length"]:
            return False
        obs = np.zeros_like(last_obs)
        self.reset(state["seed"], obs, state.get("news"))
        ended = any(any(self.step(action, obs)[1:3]) for action in state["actions"])
        if not ended and self.total_reward == state["total_reward"] and np.array_equal(obs, last_obs):
            return True
        self.restore_layers(state["layers"])
        return False

    def layer_states(self) -> list[Any]:
        return [copy.deepcopy(layer.state_dict()) for layer in self._stateful_layers]

    def restore_layers(self, states: list[Any]) -> None:
        for layer, saved in zip(self._stateful_layers, states, strict=True):
            layer.load_state_dict(copy.deepcopy(saved))

    def close(self) -> None:
        self.env.close()
