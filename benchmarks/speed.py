"""Steps per second, memory and set-up time of rlexp and its peers, on the same settings.

    python benchmarks/speed.py [WORKLOAD ...] [--repeats 3] [--device cpu] [--sbx PYTHON] [--rltools PYTHON]

Each measurement is a new process, and the contenders take turns. Stable-Baselines3 is called directly, with one
thread and with all of them, and its better median counts. SBX runs once. All are timed over the
training loop alone. rlexp runs as it does by default, and with env.vector=sync, where it steps the same Gymnasium code
as its peers.
"""

import argparse
import os
import sys
import tempfile

import torch
from command_line import parser_of, print_table
from contenders import Figures, measure, middle, speeds
from workloads import WORKLOADS

_HEADS = [
    "Workload",
    "rlexp",
    "rlexp, `sync`",
    "Stable-Baselines3",
    "Ratio",
    "Ratio, `sync`",
    "SBX",
    "RLtools",
    "Floor",
]
_HEADS += ["Peak MB, rlexp", "Peak MB, SB3", "Set-up s, cold", "Set-up s, warm", "Set-up s, SB3"]


def _contenders(name: str, options: argparse.Namespace) -> dict[str, str]:
    """Each one's Python."""
    pythons = dict.fromkeys(["rlexp", "rlexp-sync", "sb3", "sb3-threads"], sys.executable)
    if options.sbx and name != "a2c":  # which it lacks
        pythons["sbx"] = os.path.abspath(options.sbx)
    if options.rltools and name == "sac-small" and options.device == "cpu":
        pythons["rltools"] = os.path.abspath(options.rltools)
    return pythons


def compare(name: str, options: argparse.Namespace) -> list[str]:
    pythons = _contenders(name, options)
    runs: dict[str, list[Figures]] = {contender: [] for contender in pythons}
    with tempfile.TemporaryDirectory() as cache:
        for turn in range(options.repeats):
            for contender, python in pythons.items():
                if turn and contender == "sbx":  # which spends most of its time compiling
                    continue
                runs[contender].append(measure(contender, name, options.device, python, RLEXP_CACHE_DIR=cache))
    ours, theirs = runs["rlexp"], max(runs["sb3"], runs["sb3-threads"], key=middle)
    threads = "1 thread" if theirs is runs["sb3"] else f"{os.cpu_count()} threads"
    cells = [name, speeds(ours), speeds(runs["rlexp-sync"]), f"{speeds(theirs)}, {threads}"]
    cells += [f"{middle(each) / middle(theirs):.1f}×" for each in (ours, runs["rlexp-sync"])]
    cells += [speeds(runs.get(peer, [])) for peer in ("sbx", "rltools")]
    cells.append(f"{measure('floor', name, options.device)['speed']:,.0f}")
    cells += [f"{max(run['memory'] for run in each):.0f}" for each in (ours, theirs)]
    return cells + [f"{middle(each, 'setup'):.1f}" if each else "" for each in (ours[:1], ours[1:], theirs)]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--sbx", help="the Python of an environment that has sbx-rl")
    parser.add_argument("--rltools", help="the Python of an environment that has rltools[mkl]")
    print_table(parser, WORKLOADS, ["stable-baselines3"], _HEADS, compare)


if __name__ == "__main__":
    main()
