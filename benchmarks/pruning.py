"""The steps that pruning saves in two searches, and their winners' scores on fresh seeds.

python benchmarks/pruning.py [FOLDER]     keeps the searches in FOLDER, and repeats none that it already holds
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev

from machine import describe

SEARCHES = {
    "PPO on Pendulum": [
        *("algo=ppo", "env=Pendulum", "steps=61440", "algo.gamma=interval(0.8,0.999)"),
        *("algo.learning_rate=tag(log,interval(5e-5,5e-3))", "algo.gae_lambda=interval(0.8,1)"),
    ],
    "DQN on CartPole": [
        *("algo=dqn", "env=CartPole", "steps=30000", "algo.gamma=interval(0.9,0.999)"),
        *("algo.learning_rate=tag(log,interval(5e-5,1e-2))", "algo.target_update_interval=int(interval(50,1000))"),
    ],
}
SHARED = ["search.space=none", "search.trials=25", "search.seeds=3", "threads=1", "eval.episodes=5", "test.episodes=20"]


def measure(root: Path, words: list[str]) -> tuple[int, dict]:
    """The steps that all its trials really took, and its record."""
    record = root / "search.json"
    if not (record.exists() and json.loads(record.read_text()).get("confirmation")):
        command = [sys.executable, "-m", "rlexp", "search", *words, *SHARED, f"out={root}", "resume=auto"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    steps = sum(json.loads(path.read_text())["steps"] for path in root.glob("trials/*/*/summary.json"))
    return steps, json.loads(record.read_text())


def main(folder: Path) -> None:
    print(describe("optuna", "torch"))
    for name, words in SEARCHES.items():
        steps = {}
        for prune in ("false", "true"):
            steps[prune], record = measure(folder / f"{name.split()[0]}-{prune}", [*words, f"search.prune={prune}"])
            scores = record["confirmation"]["best"]
            confirmed = f"{fmean(scores):.1f} ± {stdev(scores) / len(scores) ** 0.5:.1f}"
            print(
                f"{name}, prune={prune:<5} {steps[prune]:>9,} steps, {record['trials']['pruned']:>2} trials pruned, "
                f"confirmed score {confirmed} (standard error)",
                flush=True,
            )
        print(f"{name}: pruning saves {1 - steps['true'] / steps['false']:.0%} of the steps")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
