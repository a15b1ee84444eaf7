"""Learning from 50 collected episodes, by name alone and on four of five seeds."""

import pytest

import rlexp
from rlexp.cli.main import main

pytestmark = pytest.mark.slow


def demonstrations(algo, env, *words):
    teacher = rlexp.train(f"algo={algo}", f"env={env}", "log.verbose=0")
    assert main(["collect", str(teacher.folder), "episodes=50", "out=demos", *words]) == 0
    return "dataset=demos"


def scores(*words):
    found = [rlexp.train(*words, f"seed={seed}", "log.verbose=0").test_return_mean for seed in range(5)]
    print(*words, [round(score, 1) for score in found])
    return found


def test_cloning_solves_cartpole():
    assert sum(score >= 475 for score in scores("algo=bc", "env=CartPole", demonstrations("ppo", "CartPole"))) >= 4


@pytest.mark.parametrize("algo", ["awac steps=0", "iql", "td3_bc", "rlpd"])
def test_it_solves_pendulum(algo):
    data = demonstrations("sac", "Pendulum")
    assert sum(score >= -250 for score in scores(*f"algo={algo}".split(), "env=Pendulum", data)) >= 4


@pytest.mark.parametrize("algo", ["awac", "iql", "td3_bc"])
def test_it_beats_cloning_on_data_that_is_half_random(algo):
    data = demonstrations("sac", "Pendulum", "random_episodes=25")
    learned, cloned = scores(f"algo={algo}", "env=Pendulum", "steps=0", data), scores("algo=bc", "env=Pendulum", data)
    assert sum(ours > theirs for ours, theirs in zip(learned, cloned, strict=True)) >= 4
