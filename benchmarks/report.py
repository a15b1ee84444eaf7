"""Time and memory of `rlexp report`, and time of `rlexp runs`, on 1,000 synthetic runs, in three shapes.

Each report must stay under 30 s and 1 GB. A run has a real config and a progress.csv of the default size:
100 rows of 30 columns.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from machine import describe

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.study.synthetic import write_learner

MOST_SECONDS, MOST_MEGABYTES = 30, 1000
ALGOS = ("dqn", "double_dqn", "qrdqn", "ppo", "a2c")
Runs = Iterator[dict[str, Any]]


def grid(generator: np.random.Generator) -> Runs:
    """5 algorithms × 5 rates × 4 environments × 10 seeds"""
    for algo, rate, env, seed in product(range(5), range(5), range(4), range(10)):
        skill = 0.9 - 0.08 * algo - 0.07 * abs(rate - 2)
        typed = {"algo.learning_rate": (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)[rate]}
        yield {"algo": ALGOS[algo], "env": f"Task{env}-v0", "seed": seed, "typed": typed, "skill": skill}


def suite(generator: np.random.Generator) -> Runs:
    """4 algorithms × 25 environments × 10 seeds"""
    for algo, env, seed in product(range(4), range(25), range(10)):
        yield {"algo": ALGOS[algo], "env": f"Task{env}-v0", "seed": seed, "skill": 0.9 - 0.1 * algo}


def search(generator: np.random.Generator) -> Runs:
    """500 random settings × 2 seeds"""
    for _ in range(500):
        rate, gamma = float(10 ** generator.uniform(-5, -2)), float(generator.uniform(0.9, 1))
        typed = {"algo.learning_rate": rate, "algo.gamma": gamma, "algo.batch_size": 2 ** int(generator.integers(5, 9))}
        for seed in range(2):
            yield {"seed": seed, "typed": typed, "skill": 0.9 - 0.3 * abs(np.log10(rate) + 3.2)}


def measure(*words: str) -> tuple[float, float, float]:
    """Wall seconds, processor seconds and peak megabytes of the whole command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "rlexp", *words]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"rlexp {words[0]} failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, megabytes


def main() -> int:
    print(describe("numpy", "matplotlib", "plotly"))
    within_limits = True
    for shape in (grid, suite, search):
        generator = np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as root:
            for index, run in enumerate(shape(generator)):
                write_learner(Path(root) / f"run-{index}", generator, steps=100_000, rows=100, extra_columns=26, **run)
            wall, processor, megabytes = measure("report", root, "threshold=300")
            listing = measure("runs", root)[0]
        print(f"{shape.__doc__:<52} {wall:5.1f} s ({processor:.1f} s of processor) {megabytes:5.0f} MB", end="")
        print(f"; rlexp runs {listing:.1f} s", flush=True)
        within_limits &= wall < MOST_SECONDS and megabytes < MOST_MEGABYTES
    return 0 if within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
