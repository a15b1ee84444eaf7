"""Learning from pixels, under a curriculum, on MuJoCo and with a user's encoder."""

import csv

import pytest

import rlexp
from tests.support.probes import probe

pytestmark = pytest.mark.slow
SEEDS, NEEDED = range(5), 4


def results(*words):
    found = [rlexp.train(*words, f"seed={seed}", "log.verbose=0", "eval.every_steps=0") for seed in SEEDS]
    print(*words, [result.test_return_mean for result in found])
    return found


@pytest.mark.parametrize(
    ("algo", "env", "mark"), [("ppo", "Catch", 0.9), ("dqn", "Catch", 0.9), ("ppo", "InvertedPendulum", 900)]
)
def test_it_reaches_the_mark(algo, env, mark):
    assert sum(result.test_return_mean >= mark for result in results(f"algo={algo}", f"env={env}")) >= NEEDED


def test_ppo_passes_through_every_stage_and_then_does_the_whole_task():
    solved = 0
    for result in results("algo=ppo", "env=Courier", "log.every_steps=200"):
        with open(result.folder / "progress.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        began = {row["curriculum/current_stage"]: row["time/total_timesteps"] for row in reversed(rows)}
        print(began, rows[-1]["test/success_rate"])
        assert list(began) == ["deliver", "grasp", "touch", "reach"]
        solved += float(rows[-1]["test/success_rate"]) >= 0.9
    assert solved >= NEEDED


@pytest.mark.parametrize("algo", ["dqn", "sac", "td3", "ppo"])
def test_an_encoder_with_batch_normalisation_dropout_and_frozen_weights_learns(algo):
    words = [f"algo={algo}", *probe("Match", vector=True, box=algo in ("sac", "td3")), "algo.learning_rate=3e-3"]
    words += ["algo.encoder._target_=tests.support.encoders.Everything", "algo.net_arch=[32]", "algo.batch_size=32"]
    words += ["steps=1024", "algo.n_steps=128"] if algo == "ppo" else ["steps=400", "algo.train_freq=1"]
    words += ["algo.ent_coef=0.05"] * (algo == "sac")  # a learned one is still near 0.4, where the best mean is smaller
    assert sum(result.test_return_mean >= 0.8 for result in results(*words)) >= NEEDED  # chance is 0.5, or 0 for a Box
