"""Whole rollouts that run with their updates in one call give the bits that one rollout at a time gives."""

import sys

import numpy as np
import pytest
import torch

from rlexp.core.progress import Every
from rlexp.engines import Engine
from rlexp.engines.interleaving import Turns, interleave
from rlexp.engines.native import splitting
from rlexp.engines.program import Picked
from rlexp.run.stepping import ManySteps
from tests.support.parts import advance, trainer_of
from tests.support.running import small, train
from tests.support.stopping import assert_same_run

DECAY = "algo.learning_rate=lin_1e-3"
NORMALISED = "env.normalize_obs=true env.normalize_reward=true"
DROPOUT = f"algo.encoder={{_target_:{__name__}.Dropping}}"
RING = "buffer.capacity=100 algo.learning_starts=10"  # which three environments do not divide
CASES = {
    "a2c": f"{DECAY} {NORMALISED}",
    "ppo": f"env=Pendulum algo.n_steps=4 algo.batch_size=6 algo.use_sde=true algo.sde_sample_freq=3 {DROPOUT}",
    "dqn": f"{RING} {DECAY} algo.train_freq=2 algo.gradient_steps=-1 algo.target_update_interval=7",
    "noisy_dqn": f"{RING} algo.train_freq=5 algo.target_update_interval=2 threads=2",
    "sac": f"{RING} {NORMALISED} algo.warmup_steps=200",
    "td3": f"{RING} algo.gradient_steps=3 algo.noise.type=ornstein_uhlenbeck {DROPOUT}",
}


class Dropping(torch.nn.Sequential):
    def __init__(self, observation_space):
        super().__init__(torch.nn.Linear(observation_space.shape[0], 8), torch.nn.Dropout(0.2))


@pytest.mark.parametrize("algo", CASES)
@pytest.mark.one_in(2)
def test_a_run_is_the_same_without_planning(algo, monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_ELEMENTS", 1)
    words = [*small(algo), "env.vector=tensor", "env.n_envs=3", "steps=600", "log.every_steps=170"]
    words += ["checkpoint.every_steps=250", "env.max_episode_steps=9", *CASES[algo].split()]
    planned, real = [], ManySteps.run_planned_rollouts
    monkeypatch.setattr(ManySteps, "run_planned_rollouts", lambda self: planned.append(real(self)) or planned[-1])
    train(*words, "out=planned")
    monkeypatch.setattr(ManySteps, "run_planned_rollouts", lambda self: False)
    train(*words, "out=stepwise")
    assert sum(planned) > 3
    assert_same_run("planned", "stepwise")


@pytest.mark.parametrize("algo", ["a2c", "dqn", "sac"])
def test_python_calls_no_program_for_each_step(algo, monkeypatch):
    monkeypatch.setattr("rlexp.run.stepping._SECONDS_BETWEEN_REPORTS", 1000)
    trainer = trainer_of(*small(algo), "env.vector=tensor", *["buffer.capacity=1e5"] * (algo != "a2c"))
    advance(trainer, 200)
    before, calls = trainer.agent.updater.calls, []
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name) if event == "call" else None)
    try:
        advance(trainer, 4000)
    finally:
        sys.setprofile(None)
    assert trainer.agent.updater.calls - before >= 200
    assert sum(name in ("run", "runs", "learn", "collect") for name in calls) < 100


@pytest.mark.parametrize("engine", ["eager", "cpu_graph"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 7])
def test_a_run_picks_what_earlier_runs_of_another_program_wrote(engine, width):
    engine, ring = Engine(engine, torch.device("cpu")), np.zeros((3, width), np.float32)
    ramp, seen = torch.arange(width), np.zeros((9, 2, width), np.float32)
    counter = engine.compile("a", lambda s, _: ({"n": s["n"] + 1}, {"x": s["n"] + ramp}), {"n": torch.ones(())}, {})
    reader = engine.compile("b", lambda _, i: ({}, {"y": -i["x"]}), {}, {"x": np.zeros((2, width), np.float32)})
    index = np.array([[k % 3, 0] for k in range(9)])
    writing = Turns(counter.scan(9, {}, {"x": ring}), np.arange(9))
    seconds = interleave([writing, Turns(reader.scan(9, {"x": Picked(ring, index)}, {"y": seen}), np.arange(9))])
    expected = np.array([[k + 1, k // 3 * 3 + 1] for k in range(9)])
    np.testing.assert_array_equal(-seen, expected[:, :, None] + np.arange(width))
    assert seconds.shape == (2,) and (seconds > 0).all()


@pytest.mark.parametrize("interval", [0, 1, 3, 7, 40])
def test_a_cadence_that_looks_ahead_fires_as_it_would_have(interval):
    ahead, stepwise = Every(interval), Every(interval)
    for first in (3, 33, 63):
        assert ahead.all_due(first, 3, 10) == [k for k in range(10) if stepwise.due(first + 3 * k)]
        assert ahead.state_dict() == stepwise.state_dict()
