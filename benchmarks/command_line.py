"""The command line of a benchmark that prints a row for each of its workloads."""

import argparse
from collections.abc import Callable, Collection, Sequence

from machine import describe


def parser_of(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def print_table(
    parser: argparse.ArgumentParser,
    workloads: Collection[str],
    packages: Sequence[str],
    heads: Sequence[str],
    row: Callable[[str, argparse.Namespace], list[str]],
) -> None:
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(workloads)}; all if none is named")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(workloads):
        parser.error(f"there is no workload {', '.join(unknown)}; choose from {', '.join(workloads)}")
    print(describe("torch", "llvmlite", "gymnasium", *packages))
    print(", ".join(f"{key}={value}" for key, value in vars(options).items() if value and key != "workloads"))
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name in options.workloads or workloads:
        print(f"| {' | '.join(row(name, options))} |", flush=True)
