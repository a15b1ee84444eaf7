"""Given the same weights and steps, our PPO learns as sb3-contrib's RecurrentPPO and MaskablePPO do.

We train first. Their model, built by hand, is then led through our steps, and works out everything else itself.
"""

import numpy as np
import pytest
import torch
from gymnasium import spaces as gym
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.logger import Logger

from rlexp.agents import OnPolicyAgent
from rlexp.interop.sb3.envs import SpacesOnly
from rlexp.interop.sb3.weights import Translation
from rlexp.learners.weights import save_parts
from tests.interop.odd_envs import odd
from tests.support import running
from tests.support.masked_envs import masked

STEPS, ENVS, ROLLOUTS, RATE = 12, 4, 3, 1e-2
SHARED = {"n_steps": STEPS, "batch_size": STEPS * ENVS, "n_epochs": 3, "learning_rate": RATE, "ent_coef": 0.1}
SHARED |= {"gamma": 0.9, "clip_range": 0.05}
LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction")


def our_rollouts(monkeypatch, *words):
    """The spaces, and for each rollout its steps, what was made of them, and the weights before and after."""
    rollouts, agents, learn = [], [], OnPolicyAgent.learn

    def weights(agent):
        parts = save_parts(agent.learner.networks, agent.updater.state)
        return {part: {name: array.copy() for name, array in layers.items()} for part, layers in parts.items()}

    def noted(agent):
        found = {name: column.copy() for name, column in agent.rollout.columns.items()} | {"before": weights(agent)}
        learn(agent)
        for name in ("value", "log_prob", "advantage", "returns"):
            found[name] = agent._table.columns[name].reshape(STEPS, ENVS).copy()
        rollouts.append(found | {"after": weights(agent), "losses": agent.updater.metrics()})
        agents.append(agent)

    monkeypatch.setattr(OnPolicyAgent, "learn", noted)
    keys = SHARED | {"net_arch": "[16,12]", "ortho_init": "false"}
    sizes = [f"env.n_envs={ENVS}", f"steps={ROLLOUTS * STEPS * ENVS}", "env.vector=sync", "engine=eager"]
    running.train("algo=ppo", *sizes, *(f"algo.{key}={value}" for key, value in keys.items()), *words)
    assert len(rollouts) == ROLLOUTS
    return agents[0].context.spaces, rollouts


class Playback(SpacesOnly):
    def __init__(self, spaces, rollouts):
        names = ("obs", "action", "reward", "next_obs", "terminated", "truncated")
        self.steps, self.at = {name: np.concatenate([each[name] for each in rollouts]) for name in names}, 0
        self.steps["obs"] = np.concatenate([self.steps["obs"], self.steps["next_obs"][-1:]])
        self.width, action = spaces.observation.seen_width, spaces.action.space
        action = gym.Discrete(action.n) if isinstance(action, gym.Discrete) else action
        super().__init__(ENVS, spaces.observation.space, action)

    def now(self, name):
        return self.steps[name][self.at]

    def reset(self):
        return self.now("obs")[:, : self.width]

    def has_attr(self, name):
        return name == "action_masks"

    def env_method(self, name):
        return list(self.now("obs")[:, self.width :] == 0)

    def action(self):
        return torch.tensor(self.now("action")).reshape(ENVS, *self.action_space.shape)

    def step(self, actions):
        reward, ended, cut, last = (self.now(name) for name in ("reward", "terminated", "truncated", "next_obs"))
        dones = ended + cut > 0
        infos = [
            {"terminal_observation": last[i, : self.width], "TimeLimit.truncated": not ended[i]} if dones[i] else {}
            for i in range(ENVS)
        ]
        self.at += 1
        return self.reset(), reward.copy(), dones, infos


def assert_learns_alike(kind, policy, spaces, rollouts, **options):
    env, translation = Playback(spaces, rollouts), Translation("ppo", spaces, 2)
    assert env.steps["terminated"].any() and (env.steps["truncated"] > env.steps["terminated"]).any()
    model = kind(policy, env, device="cpu", policy_kwargs={"net_arch": [16, 12]} | options, **SHARED)
    model.set_logger(Logger(None, []))
    model.policy.load_state_dict({k: torch.tensor(v) for k, v in translation.to_sb3(rollouts[0]["before"]).items()})
    model.policy.action_dist.sample = env.action
    _, callback = model._setup_learn(10**9)
    buffer = model.rollout_buffer
    for ours in rollouts:
        model.collect_rollouts(env, callback, buffer, STEPS)
        theirs = {"value": buffer.values, "log_prob": buffer.log_probs, "advantage": buffer.advantages}
        for name, column in (theirs | {"returns": buffer.returns}).items():
            np.testing.assert_allclose(ours[name], column, rtol=1e-5, atol=1e-5, err_msg=name)
        if kind is RecurrentPPO and ours is not rollouts[0]:  # some episode goes on from the last rollout
            assert np.abs(buffer.cell_states_vf[0, 0, buffer.episode_starts[0] == 0]).max() > 0.01
        model.train()
        logged = model.logger.name_to_value
        for name in (f"train/{name}" for name in LOSSES):
            assert ours["losses"][name] == pytest.approx(logged[name], rel=2e-5, abs=2e-6), name
        assert 0 < logged["train/clip_fraction"] < 1
        before, after = (translation.to_sb3(ours[when]) for when in ("before", "after"))
        for name, weight in model.policy.state_dict().items():
            np.testing.assert_allclose(after[name], weight, 0, RATE / 1000, err_msg=name)
            assert np.abs(after[name] - before[name]).max() > RATE / 10, name


@pytest.mark.parametrize(("actions", "engine"), [("discrete", "eager"), ("box", "eager"), ("discrete", "cpu_graph")])
def test_updates_with_a_memory_match(actions, engine, monkeypatch):
    words = [*odd("vector", actions), "algo.memory=lstm", "algo.memory_size=6", f"engine={engine}"]
    spaces, rollouts = our_rollouts(monkeypatch, *words)
    monkeypatch.setattr(np.random, "randint", lambda _: 0)  # where it cuts one sequence in two, to shuffle
    assert_learns_alike(RecurrentPPO, "MlpLstmPolicy", spaces, rollouts, lstm_hidden_size=6)


@pytest.mark.parametrize("multi", [False, True], ids=["discrete", "multi-discrete"])
def test_updates_with_masks_match(multi, monkeypatch):
    spaces, rollouts = our_rollouts(monkeypatch, *masked(seen="vector", multi=multi))
    assert_learns_alike(MaskablePPO, "MlpPolicy", spaces, rollouts)
