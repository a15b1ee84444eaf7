"""What `algo=auto` scores on MuJoCo's walkers, and how long it takes beside Stable-Baselines3's SAC.

    python benchmarks/locomotion.py [TASK ...] [--seeds 0 1 2]

One run goes at a time. Before each, Stable-Baselines3's SAC is timed for 2,000 steps on the same task, with one thread
and with all of them. Its better median gives the time that a million steps would take it.
"""

import argparse
import tempfile
from statistics import median

from command_line import parser_of, print_table
from contenders import measure, middle
from workloads import LOCOMOTION

import rlexp

_HEADS = ["Task", "Recipe", "Steps", "Final test", "Median", "Training, s", "SB3's SAC, steps/s", "Share of its time"]


def row(task: str, options: argparse.Namespace) -> list[str]:
    peers: dict[str, list[dict[str, float]]] = {"sb3": [], "sb3-threads": []}
    results = []
    for seed in options.seeds:
        for contender, runs in peers.items():
            runs.append(measure(contender, task, "cpu"))
        with tempfile.TemporaryDirectory() as folder:
            words = [f"env={task}", f"seed={seed}", f"out={folder}", "eval.every_steps=0", "log.verbose=0"]
            results.append(rlexp.train("algo=auto", "device=cpu", *words))
    scores, rate = [result.test_return_mean for result in results], max(map(middle, peers.values()))
    seconds = median(result.seconds["setup"] + result.seconds["train"] for result in results)
    cells = [task, f"`{results[0].algo}`", f"{results[0].steps:,}", ", ".join(f"{score:,.0f}" for score in scores)]
    return [*cells, f"{median(scores):,.0f}", f"{seconds:.0f}", f"{rate:.0f}", f"1/{1e6 / rate / seconds:.0f}"]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    print_table(parser, LOCOMOTION, ["mujoco", "stable-baselines3"], _HEADS, row)


if __name__ == "__main__":
    main()
