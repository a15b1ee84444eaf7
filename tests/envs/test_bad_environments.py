"""An id or an environment that cannot work is refused with its cause."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlexp.core.errors import RequestError, RunError
from tests.support.running import small, train

ZEROS, IMAGE = np.zeros(2, np.float32), spaces.Box(0, 255, (8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=Taxi-v3", "env=Taxi-v3 is retired. Use env=Taxi-v4."),
        ("env=Hopper-v3", "env=Hopper-v3 is retired. Use env=Hopper-v5."),
        ("env=CartPole-v9", "does not exist. Use env=CartPole-v1."),
        ("env=Pong-v5", "Use env=ALE/Pong-v5."),
        ("env=cartpole", "Did you mean CartPole-v1?"),
        ("env=ALE/Brekout-v5", "Did you mean ALE/Breakout-v5?"),
        ("env=envs/mine.py:Mine-v0", "env=envs.mine:Mine-v0"),
        ("env.wrappers=[gymnasium.wrappers.ClipRewrd]", "Did you mean ClipReward?"),
        ("env.wrappers=[gymnasium.wrappers.TimeLimit]", "max_episode_steps is missing in the wrapper TimeLimit"),
        ("env.wrappers=[builtins.repr]", "gave str, which is no environment"),
        ("env.vector=subproc", "env.vector must be one of auto, sync, async, native, tensor"),
        ("env.n_envs=1e5", "too many"),
        ("env.frame_stack=0", "env.frame_stack must be a whole number of at least 1"),
        ("env.info_keys=[r]", "the monitor uses itself"),
        ("eval.env.normalize_obs=true", "eval.env.normalize_obs has no effect"),
        ("algo.batch_size=1e17", "do not fit in memory (one array needs"),
        ("algo.net_arch=[1e16]", "do not fit in memory (one array needs"),
    ],
)
def test_a_wrong_request(words, message, tmp_path):
    with pytest.raises(RequestError) as error:
        train(*small("dqn"), *words.split())
    assert message in str(error.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("env", "package", "extra"),
    [
        ("LunarLander", "Box2D", "box2d"),
        ("Hopper", "mujoco", "mujoco"),
        ("Pong", "ale_py", "atari"),
        ("Pong", "cv2", "atari"),
    ],
)
def test_a_missing_extra_gives_the_install_command(env, package, extra, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(f"gymnasium.envs.{extra}")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(RequestError, match=rf'pip install "\.\[{extra}\]"'):
        train(*small("a2c"), f"env={env}")


class Plain(gymnasium.Env):
    observation_space, action_space, first, result = spaces.Box(-1, 1, (2,)), spaces.Discrete(2), (ZEROS, {}), None

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.result


def variant(**attributes):
    return type("Variant", (Plain,), attributes)


@pytest.mark.parametrize(
    ("entry_point", "kind", "message"),
    [
        ("nowhere:Mine", RequestError, "needs the module nowhere"),
        ("os:Mine", RequestError, "names no class"),
        (dict, RequestError, "must inherit from gymnasium.Env"),
        (variant(action_space=None), RequestError, "has no action_space"),
        (variant(action_space=spaces.Dict()), RequestError, "is empty"),
        (variant(reset=lambda self: ZEROS), RequestError, "does not take seed and options"),
        (variant(__init__=lambda self, size: None), RequestError, "size is missing in env.kwargs"),
        (variant(first=ZEROS), RunError, r"reset did not return \(observation, info\)"),
        (variant(result=(ZEROS, 1.0, False, {})), RunError, "step returned four values"),
        (variant(result=(ZEROS, None, False, False, {})), RunError, "reward None, which is not one number"),
        (variant(result=(ZEROS, ZEROS, False, False, {})), RunError, "which is not one number"),
        (variant(result=(ZEROS[:1], 1.0, False, False, {})), RunError, r"At step 2, .* shape \(1,\)"),
        (variant(observation_space=spaces.Discrete(3), first=(1.5, {})), RunError, "is 1.5, outside Discrete"),
        (variant(observation_space=IMAGE, first=(np.zeros((3, 8, 8), "u1"), {})), RunError, r"shape \(3, 8, 8\)"),
        (variant(observation_space=IMAGE, first=(np.full((8, 8, 3), 0.5), {})), RunError, "not whole numbers"),
    ],
)
def test_an_environment_that_breaks_the_contract(entry_point, kind, message, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", entry_point))
    with pytest.raises(kind, match=message):
        train(*small("a2c"), "env=Mine-v0", "engine=eager")
