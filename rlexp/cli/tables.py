"""Plain tables, sizes and times for a terminal."""

import shutil
import sys
from collections.abc import Collection, Sequence

from rlexp.study.report.wording import printable


def table(rows: Sequence[dict[str, str]], right: Collection[str] = ()) -> list[str]:
    """A heading, and a line for each row. A column that is empty throughout is left out."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    cells = [names, *([printable(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust if name in right else str.ljust for name in names]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()
        for line in cells
    ]


def fitted(lines: Sequence[str]) -> list[str]:
    """Cut at the terminal's edge. A pipe gets them whole."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    return [line if len(line) <= width else f"{line[: width - 1]}…" for line in lines]


def size(count: float) -> str:
    unit, factor = next(each for each in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 0)) if count >= each[1])
    value = count / (factor or 1)
    return f"{value:,.{1 if value < 10 and factor else 0}f} {unit}"


def duration(seconds: float) -> str:
    for unit, length, below in (("s", 1, 100), ("min", 60, 100), ("h", 3600, 72)):
        if (value := seconds / length) < below:
            return f"{value:.{1 if value < 10 and length > 1 else 0}f} {unit}"
    return f"{seconds / 86400:,.0f} days"
