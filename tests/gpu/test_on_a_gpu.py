"""Checks that need real hardware: `make test-gpu`. Without a GPU they fail, and are not skipped."""

import numpy as np
import pytest
import torch

import rlexp
from tests.support.parity import assert_same_updates
from tests.support.parts import advance, loop_of, state_of
from tests.support.running import rows, same_weights, small, train
from tests.support.variants import NEURAL_VARIANTS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", NEURAL_VARIANTS)
def test_cuda_graph_matches_eager(name):
    assert_same_updates(NEURAL_VARIANTS[name](), "cuda_graph", "cuda")


@pytest.mark.parametrize("name", ["sac", "ppo", "dqn"])
def test_a_gpu_matches_a_cpu(name):
    on_cpu, on_gpu = (loop_of(*small(name), device=device) for device in ("cpu", "cuda"))
    advance(on_cpu, 30), advance(on_gpu, 30)
    for key, expected in state_of(on_cpu).items():
        np.testing.assert_allclose(state_of(on_gpu)[key], expected, rtol=1e-2, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("name", ["sac", "rainbow"])
def test_an_update_never_waits_for_the_gpu(name):
    loop = loop_of(*small(name), device="cuda")
    advance(loop, 20)
    agent, draws = loop.agent, loop.agent.buffer.draw(16)
    calls = agent.updater.calls
    torch.cuda.set_sync_debug_mode("error")
    try:
        agent.updater.run(agent.learner.phases[0], agent.buffer, draws)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loop.facts()["updates"] == calls + 1


@pytest.mark.parametrize(
    ("algo", "env", "mark"), [("sac", "Pendulum", -185), ("ppo", "CartPole", 475), ("dqn", "CartPole", 475)]
)
def test_it_learns_on_four_seeds_of_five(algo, env, mark):
    results = [rlexp.train(f"algo={algo}", f"env={env}", f"seed={seed}", "eval.every_steps=0") for seed in range(5)]
    assert {(result.device, result.engine) for result in results} == {("cuda:0", "cuda_graph")}
    assert sum(result.test_return_mean >= mark for result in results) >= 4


def without_clock(folder):
    return [{key: value for key, value in row.items() if not key.startswith("time/")} for row in rows(folder)]


@pytest.mark.parametrize("name", NEURAL_VARIANTS)
def test_resume_is_exact(name):
    overrides = [*NEURAL_VARIANTS[name](), "device=cuda", "horizon=200"]
    whole, stopped = train(*overrides).folder, train(*overrides, "steps=94").folder
    rlexp.resume(stopped, "steps=200")
    assert same_weights(whole, stopped) and without_clock(whole) == without_clock(stopped)


def test_a_checkpoint_from_a_gpu_resumes_on_a_cpu():
    result = rlexp.resume(train(*small("rainbow"), "device=cuda").folder, "steps=300", "device=cpu")
    assert (result.steps, result.device, result.engine) == (300, "cpu", "cpu_graph")
