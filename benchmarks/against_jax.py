"""Steps per second of rlexp and of rejax, which compiles a whole run with JAX, on the same settings.

    python benchmarks/against_jax.py REJAX_PYTHON [WORKLOAD ...] [--repeats 3] [--device cpu]

Each measurement is a new process, and the contenders take turns. Each runs on one core and on all, and its better
median counts. Compiling is not timed, on either side.
"""

import argparse
import os
import sys

from command_line import parser_of, print_table
from contenders import measure, middle, speeds
from workloads import AGAINST_JAX


def compare(name: str, options: argparse.Namespace) -> list[str]:
    pythons = dict.fromkeys(["rlexp", "rlexp-1"], sys.executable)
    pythons |= dict.fromkeys(["rejax", "rejax-1"], os.path.abspath(options.rejax))
    turns = [
        {contender: measure(contender, name, options.device, python) for contender, python in pythons.items()}
        for _ in range(options.repeats)
    ]
    runs = {contender: [turn[contender] for turn in turns] for contender in pythons}
    ours, theirs = (max(side, f"{side}-1", key=lambda each: middle(runs[each])) for side in ("rlexp", "rejax"))
    cells = [f"{speeds(runs[each])}, {'1 core' if each.endswith('-1') else 'all cores'}" for each in (ours, theirs)]
    cells.append(f"{middle(runs[ours]) / middle(runs[theirs]):.1f}×")
    return [name, *cells, *(f"{middle(runs[each], 'setup'):.1f}" for each in (ours, theirs))]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("rejax", help="the Python of an environment that has rejax")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    heads = ["Workload", "rlexp", "rejax", "Ratio", "Set-up s, rlexp", "Set-up s, rejax"]
    print_table(parser, AGAINST_JAX, [], heads, compare)


if __name__ == "__main__":
    main()
