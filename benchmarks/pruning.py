"""How many steps pruning saves a search, and what its winner then scores on fresh seeds.

    python benchmarks/pruning.py

Each search runs with and without pruning, over its algorithm's own space and with the same sampler's seed.
"""

import contextlib
import io
import tempfile
from pathlib import Path
from statistics import fmean

import rlexp

SEARCHES = {
    "a2c on CartPole": "algo=a2c env=CartPole steps=100000",
    "ppo on Acrobot": "algo=ppo env=Acrobot steps=50000",
}
SHARED = "preset=none env.n_envs=8 device=cpu search.trials=25 search.seeds=3 eval.episodes=5 test.episodes=20"


def measure(words: str, prune: bool) -> tuple[int, str]:
    """The steps of all its trials, and its winner's confirmation."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        found = rlexp.search(*f"{SHARED} {words}".split(), search={"prune": prune}, out=Path(folder, "search"))
        steps = int(rlexp.load_runs(found.folder / "trials")["steps"].sum())
    scores = [score for score in found.confirmation["best"] if score is not None]
    return steps, f"{fmean(scores):.0f} ({min(scores):.0f} to {max(scores):.0f})"


def main() -> None:
    print("| Search | Steps, whole | Steps, pruned | Saved | Winner, whole | Winner, pruned |\n" + "|---" * 6 + "|")
    for name, words in SEARCHES.items():
        (whole, first), (pruned, second) = measure(words, False), measure(words, True)
        print(f"| {name} | {whole:,} | {pruned:,} | {1 - pruned / whole:.0%} | {first} | {second} |", flush=True)


if __name__ == "__main__":
    main()
