"""`rlexp search`."""

import shlex
from pathlib import Path
from statistics import fmean
from typing import Any

from rlexp.cli.arguments import Parser

USAGE = """\
rlexp search algo=... env=... [key=value ...]

Searches for settings with Optuna, checks the winner on fresh seeds, and writes best.yaml in `out`.

  search.trials=40  search.seeds=3  search.confirm_seeds=5  jobs=2  out=FOLDER
  search.space=NAME     a file in conf/search/; by default the algorithm's; none starts empty
  search.storage=URL    any Optuna storage, to share one study between machines
  search.sampler=tpe    or random;  search.prune=false lets every trial finish

A key with one value is held there, and one with several is searched:

  steps=2e4  algo.batch_size=64,128  'algo.learning_rate=tag(log,interval(1e-5,1e-2))'

`rlexp resume FOLDER [search.trials=80]` continues a search.
"""


def main(arguments: list[str]) -> int:
    from rlexp.commands.search import search
    from rlexp.config.request import Request

    parser = Parser()
    parser.add_argument("--dry-run", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    request = Request.of(["rlexp", "search"], flags.words, flags.config_dirs)
    if flags.dry_run:
        from rlexp.cli.dry_run import show
        from rlexp.commands.dry_run import of_a_search

        return show(of_a_search(request))
    print(closing_lines(*search(request)))
    return 0


def closing_lines(root: Path, record: dict[str, Any]) -> str:
    best, counts = record["best"], ", ".join(f"{count} {name}" for name, count in record["trials"].items() if count)
    lines = [f"\nTrials: {counts}. The best is trial {best['trial']}, which scored {best['score']:,.1f}:"]
    lines.append(f"  {shlex.join(best['overrides'])}")
    means = {}
    for name, label in (("best", "The best"), ("start", "The starting settings")):
        if scores := record["confirmation"][name]:
            finished = [score for score in scores if score is not None]
            means[name] = fmean(finished) if len(finished) == len(scores) else float("-inf")
            each = ", ".join("failed" if score is None else f"{score:,.1f}" for score in scores)
            lines.append(f"{label} on fresh seeds: {f'mean {fmean(finished):,.1f} ' if finished else ''}({each})")
    if means and means["best"] <= means["start"]:
        lines.append("So the search has not improved on the starting settings.")
    if means:
        lines.append(f"To compare the two: rlexp report {shlex.quote(str(root / 'confirmation'))}")
    return "\n".join([*lines, f"To train with the best: rlexp {shlex.quote(str(root / 'best.yaml'))}"])
