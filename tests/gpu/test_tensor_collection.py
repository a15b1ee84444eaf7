"""Collecting from a `TensorEnv` on a GPU."""

import numpy as np
import pytest

import rlexp
from rlexp.core.arrays import to_host
from rlexp.core.errors import RunError
from rlexp.engines.guarded import GuardedProgram
from tests.support.parts import advance, trainer_of
from tests.support.running import needs_continuous_actions, small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at
from tests.support.tensor_envs import LIMIT, Tables, assert_rows_of_trail, tensor_env
from tests.support.transfers import Transfers

NORMALISED = "env.normalize_obs=true env.normalize_reward=true"


def on_trail(algo, words=""):
    trail = tensor_env("Trail", box=needs_continuous_actions(algo))
    return [*small(algo), *trail, f"env.max_episode_steps={LIMIT}", "env.vector=tensor", *words.split()]


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("ppo", f"algo.n_steps=6 {NORMALISED}"),
        ("dqn", f"algo.train_freq=2 buffer.n_step=3 {NORMALISED}"),
        pytest.param("td3", "algo.noise.type=ornstein_uhlenbeck", marks=pytest.mark.gpu),
        pytest.param("sac", "buffer=prioritized algo.train_freq=2", marks=pytest.mark.gpu),
    ],
)
def test_more_steps_make_no_more_transfers(algo, words, monkeypatch):
    """But for audits and looks at the progress, which go by the clock."""
    monkeypatch.setattr(GuardedProgram, "_takes_its_turn", lambda self: setattr(self, "_due", np.inf))
    monkeypatch.setattr("rlexp.run.stepping.perf_counter", lambda: 0.0)
    trainer, found = trainer_of(*on_trail(algo, words), device="cuda:0"), []
    advance(trainer, 12)
    before = trainer.agent.updater.calls
    for steps in (6, 18):
        with Transfers() as transfers:
            advance(trainer, steps)
        found.append(len(transfers.seen))
    assert found[0] > 0 and found[1] - found[0] <= (4 if algo == "ppo" else 0)  # a full rollout makes one each way
    assert trainer.facts()["engine"] == "cuda_graph" and trainer.agent.updater.calls > before


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("ppo", "algo.n_steps=30"),
        ("dqn", "buffer.n_step=2 algo.learning_starts=100"),
        ("dqn", "buffer.n_step=2 algo.learning_starts=100 buffer.device=cpu"),
        pytest.param("sarsa", "algo.learning_starts=100", marks=pytest.mark.gpu),
        pytest.param("dqn", "algo.learning_starts=100 engine=eager", marks=pytest.mark.gpu),
    ],
)
def test_a_gpu_stores_the_rows_that_a_cpu_does(algo, words):
    trainers = trainer_of(*on_trail(algo, words), device="cuda"), trainer_of(*on_trail(algo, f"{words} engine=eager"))
    on_gpu, on_cpu = (advance(trainer, 20) for trainer in trainers)
    assert on_gpu == on_cpu
    if algo == "ppo":
        found, expected = ({k: to_host(x)[:20] for k, x in each.agent.rollout.columns.items()} for each in trainers)
        assert_rows_of_trail(found, found["action"][..., 0])
    else:
        found, expected = (each.agent.buffer.state_dict() for each in trainers)
        assert found["successor"].tolist() == expected["successor"].tolist()
        found, expected = found["columns"], expected["columns"]
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, err_msg=name)


@pytest.mark.gpu
@pytest.mark.parametrize("algo", ["a2c", "td3"])
def test_resume_is_exact(algo):
    words = [*on_trail(algo, f"{NORMALISED} steps=50 device=cuda"), *LOGGED]
    assert train(*words, "out=unbroken").graphs["the collection"]["way"] == "a CUDA graph"
    rlexp.resume(stop_at([34], *words), "callbacks=[]")
    assert_same_run("unbroken", "stopped")


def test_a_tasks_own_tensors_go_to_the_gpu_and_evaluation_keeps_its_own():
    result = train(*small("a2c"), *tensor_env("Tables"), "steps=8", "test.episodes=2", "device=cuda")
    assert (result.engine, result.episodes, Tables.scale.device.type) == ("cuda_graph", 8, "cpu")


def test_a_bad_value_is_named_with_its_step():
    with pytest.raises(RunError, match="At step 26, environment 1 gave an observation with NaN"):
        train(*small("dqn"), *tensor_env("Spoilt", fault="obs", at=13), "steps=40", "log.every_steps=0", "device=cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("env", ["CartPole", "Pendulum", "Acrobot", "MountainCar", "MountainCarContinuous"])
def test_each_twin_is_captured(env):
    assert (
        train(*small("a2c"), f"env={env}", "steps=8", "device=cuda").graphs["the collection"]["way"] == "a CUDA graph"
    )
