"""Whether rlexp learns as Stable-Baselines3 does on equal settings: ten seeds of each, on two tasks.

python benchmarks/curves.py [FIGURE.png]
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from machine import command_seconds, describe
from matplotlib.figure import Figure

TASKS = {
    "SAC on Pendulum": "algo=sac env=Pendulum steps=5000 eval.every_steps=500",
    "PPO on CartPole": "algo=ppo env=CartPole steps=25600 eval.every_steps=2560",
}
SHARED = "-m seed=range(10) test.episodes=0 jobs=2"


def evaluations(words: str, backend: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps, and the returns as (seeds, evaluations)."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        command_seconds(*SHARED.split(), *words.split(), f"backend={backend}", f"out={folder}")
        for path in Path(folder).glob("*/progress.csv"):
            rows = [row for row in csv.DictReader(path.read_text().splitlines()) if row["eval/mean_reward"]]
            runs.append([(float(row["time/total_timesteps"]), float(row["eval/mean_reward"])) for row in rows])
    return np.array(runs)[0, :, 0], np.array(runs)[:, :, 1]


def main(destination: str = "outputs/curves.png") -> None:
    print(describe("rlexp", "stable-baselines3"))
    figure = Figure((9, 3.2), layout="constrained")
    for axes, (title, words) in zip(figure.subplots(1, 2), TASKS.items(), strict=True):
        (steps, ours), (_, theirs) = (evaluations(words, backend) for backend in ("rlexp", "sb3"))
        middle, low, high = np.median(ours, 0), theirs.min(0), theirs.max(0)
        inside = np.count_nonzero((low <= middle) & (middle <= high))
        print(f"{title}: rlexp's median is within Stable-Baselines3's range at {inside} of {len(steps)} evaluations")
        axes.fill_between(steps, low, high, color="0.85", label="Stable-Baselines3, range")
        axes.plot(steps, np.median(theirs, 0), color="0.4", linestyle="--", label="Stable-Baselines3, median")
        axes.plot(steps, middle, label="rlexp, median")
        axes.set(title=title, xlabel="environment steps", ylabel="evaluation return")
    axes.legend(loc="lower right")
    figure.savefig(destination, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
