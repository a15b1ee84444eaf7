"""Hindsight solves tasks that are too sparse without it, by name alone and on four of five seeds."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlexp
from rlexp.cli.main import main
from tests.support.running import rows

pytestmark = pytest.mark.slow


def assert_on_four_of_five_seeds(passes):
    assert sum(passes(seed) for seed in range(5)) >= 4


def success_rate(*words):
    return rows(rlexp.train(*words, "log.verbose=0").folder)[-1]["test/success_rate"]


@pytest.mark.parametrize("algo", ["sac", "td3", "ddpg", "dqn"])
def test_her_passes_90_percent_where_uniform_replay_stays_under_20(algo):
    def passes(seed):
        words = [f"algo={algo}", "env=PointReachDiscrete" if algo == "dqn" else "env=PointReach", f"seed={seed}"]
        with_her, without = success_rate(*words, "buffer=her"), success_rate(*words)
        print(f"{algo}, seed {seed}: {with_her:.0%} with HER and {without:.0%} without")
        return with_her > 0.9 and without < 0.2

    assert_on_four_of_five_seeds(passes)


def test_hac_reaches_the_flag_in_mountain_car():
    def passes(seed):
        result = rlexp.train("algo=hac", "env=MountainCarContinuous", f"seed={seed}", "log.verbose=0")
        assert main(["eval", str(result.folder), "test=true", f"seed={seed}", f"out={seed}.json"]) == 0
        returns = np.array(json.loads(Path(f"{seed}.json").read_text())["returns"])
        at_flag = (returns > 0).mean()  # it pays 100, and an episode's fuel costs less
        print(f"hac, seed {seed}: the flag in {at_flag:.0%}, and a return of {result.test_return_mean:.1f}")
        assert returns.mean() == pytest.approx(result.test_return_mean)
        return at_flag >= 0.8 and result.test_return_mean >= 60

    assert_on_four_of_five_seeds(passes)


def test_three_levels_solve_a_goal_environment():
    def passes(seed):
        rate = success_rate("algo=hac", "env=PointReach", f"seed={seed}")
        print(f"hac with three levels, seed {seed}: {rate:.0%}")
        return rate > 0.9

    assert_on_four_of_five_seeds(passes)
