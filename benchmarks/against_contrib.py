"""Steps per second of rlexp and of sb3-contrib's RecurrentPPO, MaskablePPO, TQC and CrossQ, on the same settings.

    python benchmarks/against_contrib.py [WORKLOAD ...] [--repeats 3] [--device cpu]

Each measurement is a new process, and the contenders take turns. sb3-contrib is called directly, with one thread and
with all of them, and its better median counts. All are timed over the training loop alone. rlexp runs as it does by
default, and with env.vector=sync, where it steps the same Gymnasium code as sb3-contrib.
"""

import argparse
import os
import tempfile

from command_line import parser_of, print_table
from contenders import measure, middle, speeds
from workloads import AGAINST_CONTRIB

_CONTENDERS = ("rlexp", "rlexp-sync", "contrib", "contrib-threads")
_HEADS = ["Workload", "rlexp", "rlexp, `sync`", "sb3-contrib", "Ratio", "Ratio, `sync`"]
_HEADS += ["Set-up s, cold", "Set-up s, warm", "Set-up s, sb3-contrib"]


def compare(name: str, options: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        turns = [
            [measure(contender, name, options.device, RLEXP_CACHE_DIR=cache) for contender in _CONTENDERS]
            for _ in range(options.repeats)
        ]
    ours, in_sync, one_thread, all_threads = map(list, zip(*turns, strict=True))
    theirs = max(one_thread, all_threads, key=middle)
    threads = "1 thread" if theirs is one_thread else f"{os.cpu_count()} threads"
    cells = [name, speeds(ours), speeds(in_sync), f"{speeds(theirs)}, {threads}"]
    cells += [f"{middle(each) / middle(theirs):.1f}×" for each in (ours, in_sync)]
    return cells + [f"{middle(each, 'setup'):.1f}" if each else "" for each in (ours[:1], ours[1:], theirs)]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    print_table(parser, AGAINST_CONTRIB, ["sb3-contrib"], _HEADS, compare)


if __name__ == "__main__":
    main()
