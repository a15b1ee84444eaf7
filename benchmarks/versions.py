"""The speed table's workloads on this version of rlexp and on another, and the share of time that audits take.

    python benchmarks/versions.py OTHER_PYTHON [WORKLOAD ...] [--repeats 5]

`OTHER_PYTHON` is that of an environment with the other version. Each measurement is a new process, and the versions
take turns.
"""

import os
import sys
from statistics import median

from command_line import parser_of
from contenders import measure
from machine import describe
from workloads import WORKLOADS


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("other")
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; all if none is named")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(describe("torch", "llvmlite"))
    print(
        "\n| Workload | This | Other | Ratio | Audits | Set-up s, this | Set-up s, other |", "|---" * 7 + "|", sep="\n"
    )
    for name in options.workloads or WORKLOADS:
        pythons = sys.executable, os.path.abspath(options.other)
        turns = [[measure("rlexp", name, "cpu", python) for python in pythons] for _ in range(options.repeats)]
        this, other = ({key: [run[key] for run in runs] for key in runs[0]} for runs in zip(*turns, strict=True))
        cells = [f"{median(x):,.0f} ({min(x):,.0f} to {max(x):,.0f})" for x in (this["speed"], other["speed"])]
        cells += [f"{median(this['speed']) / median(other['speed']):.2f}", f"{median(this['audits']):.1%}"]
        cells += [f"{median(each['setup']):.1f}" for each in (this, other)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
