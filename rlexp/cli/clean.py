"""`rlexp clean`."""

from collections import defaultdict
from typing import TYPE_CHECKING

from rlexp.cli.arguments import Parser, places_and_keys, read_keys
from rlexp.cli.tables import size, table
from rlexp.core.errors import RequestError, some
from rlexp.study.report.wording import counted, printable

if TYPE_CHECKING:
    from rlexp.commands.clean import Cleaning

USAGE = """\
rlexp clean FOLDER [FOLDER ...] [yes=true] [--dry-run]

Removes the checkpoints of the finished runs in the folders, at any depth, after showing what would go and asking.
Those runs can still be evaluated, exported and compared, but not extended. It never touches a policy, a log, or a run
that is live or unfinished.

  yes=true    do not ask
  --dry-run   only show what would go
"""


def main(arguments: list[str]) -> int:
    parser = Parser()
    parser.add_argument("--dry-run", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    folders, words = places_and_keys(flags.words)
    if not isinstance(yes := read_keys("clean", words, {"yes": False})["yes"], bool):
        raise RequestError(f"yes={yes} must be true or false.")
    from rlexp.commands.clean import plan_cleaning

    cleaning = plan_cleaning(folders)
    rows = [
        {"run": str(run), "checkpoints": str(len(sizes)), "size": size(sum(sizes.values()))}
        for run, sizes in cleaning.going.items()
    ]
    print(*(table(rows, right=("checkpoints", "size")) if rows else ["Nothing to remove."]), sep="\n")
    _say_what_stays(cleaning)
    if not rows:
        return 0
    print(f"This removes {_amount(cleaning)}, which then cannot be extended. Policies and logs stay.")
    if flags.dry_run or not (yes or _agrees()):
        print("Nothing was removed." + " Add yes=true to go ahead without being asked." * (not flags.dry_run))
        return int(not flags.dry_run)
    cleaning.spared.clear()
    cleaning.carry_out()
    _say_what_stays(cleaning)
    print(f"Removed {_amount(cleaning)}.")
    return 0


def _say_what_stays(cleaning: "Cleaning") -> None:
    runs = defaultdict(list)
    for run, reason in cleaning.spared.items():
        runs[reason].append(run)
    for reason, spared in runs.items():
        print(printable(f"Left alone ({reason}): {some(spared)}"))


def _amount(cleaning: "Cleaning") -> str:
    return f"{size(cleaning.bytes)} of checkpoints from {counted(len(cleaning.going), 'finished run')}"


def _agrees() -> bool:
    try:
        return input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False
