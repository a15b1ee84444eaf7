"""`rlexp runs`."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from rlexp.cli.arguments import Parser, places_and_keys, read_keys
from rlexp.cli.tables import duration, fitted, size, table
from rlexp.commands.runs import runs
from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.study.overview import STATUSES, Entry, Overview
from rlexp.study.report.settings import short_key, short_value
from rlexp.study.report.wording import counted, number

USAGE = """\
rlexp runs [FOLDER ...] [key=value ...]

Lists the runs in the folders, at any depth: status, progress, time left, score, size and the settings that differ.
Without a folder, it lists outputs/ and the runs, sweeps and searches in the current folder. FOLDER may be `latest`.

  watch=true       keep the table current until nothing is running; every=2 is the seconds between looks
  status=dead      or several, as in status=running,waiting. A dead run was killed before it could say so
  tags=a,b         only the runs that have all of these tags

The statuses are running, waiting, finished, interrupted, pruned, failed, dead, unstarted and damaged.
"""

_KEYS = {"watch": False, "every": 2, "status": None, "tags": None}
_MOST_TEXT = 60  # characters of a note or an error, on a terminal


def main(arguments: list[str]) -> int:
    folders, words = places_and_keys(Parser().parse_intermixed_args(arguments).words)
    words = [f"status=[{word[7:].strip('[]')}]" if word.startswith("status=") else word for word in words]
    keys = read_keys("runs", words, _KEYS)
    if not isinstance(keys["watch"], bool):
        raise RequestError(f"watch={keys['watch']} must be true or false.")
    if not (is_number(keys["every"]) and 0 < keys["every"] <= 86_400):
        raise RequestError(f"every={keys['every']} must be a number of seconds, above 0 and up to a day.")
    look = partial(runs, folders, keys["status"], keys["tags"])
    overview = _watch(look, keys["every"]) if keys["watch"] else look()
    if overview.entries:
        print(*_lines(overview.entries), sep="\n")
    else:
        such = "such " * bool(keys["status"] or keys["tags"])
        print(f"There are no {such}runs in {', '.join(folders) or 'outputs or the current folder'}.")
    return 0


def _watch(look: Callable[[], Overview], seconds: float) -> Overview:
    """Returns the last look. A terminal is drawn over, and a pipe gets a table whenever something has changed."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    overview, shown, console = look(), None, Console()
    with Live(console=console, auto_refresh=False, transient=True) as screen:
        while overview.is_live:
            if console.is_interactive:
                room = max(1, shutil.get_terminal_size().lines - 4)
                screen.update(Text("\n".join(_lines(overview.entries, room)), no_wrap=True), refresh=True)
            elif (lines := _lines(overview.entries)) != shown:
                print(*(shown := lines), "", sep="\n", flush=True)
            time.sleep(seconds)
            overview = look()
    return overview


def _lines(entries: list[Entry], room: int = sys.maxsize) -> list[str]:
    """Where they do not all fit, those that are running come first."""
    counts = Counter(entry.status for entry in entries)
    statuses = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
    footer = f"{counted(len(entries), 'run')}, {size(sum(entry.bytes for entry in entries))}: {statuses or 'none'}"
    if len(entries) > room:
        entries = sorted(entries, key=lambda entry: (entry.status != "running", entry.status == "finished"))[:room]
    rows = list(map(_row, entries))
    return fitted([*(table(rows, right=("seed", "progress", "left", "score", "size")) if rows else []), footer])


def _row(entry: Entry) -> dict[str, str]:
    progress = "" if entry.done is None else f"{entry.done:,}"
    if entry.done is not None and entry.total and entry.status != "finished":
        progress += f"/{entry.total:,} {min(100, 100 * entry.done // entry.total):>2}%"
    kind = "" if entry.score_kind == "test" else f"({entry.score_kind}) "
    return {
        "run": str(entry.folder),
        "status": entry.status,
        "progress": f"{progress} updates" if progress and entry.unit == "updates" else progress,
        "left": "" if entry.seconds_left is None else duration(entry.seconds_left),
        "score": "" if entry.score is None else f"{kind}{number(entry.score)}",
        "size": size(entry.bytes) if entry.bytes else "",
        "name": entry.name or "",
        "algo": str(entry.algo or ""),
        "env": str(entry.env or "").rpartition(":")[2],
        "seed": "" if entry.seed is None else str(entry.seed),
        "tags": ",".join(entry.tags),
        "settings": " ".join(f"{short_key(key)}={short_value(key, value)}" for key, value in entry.settings.items()),
        "notes": _short(entry.notes),
        "error": _short(entry.error),
    }


def _short(text: str | None) -> str:
    text = " ".join(str(text or "").split())
    return f"{text[: _MOST_TEXT - 1]}…" if len(text) > _MOST_TEXT and sys.stdout.isatty() else text
