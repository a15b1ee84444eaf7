"""Reading `progress.csv`, as rlexp wrote it or as a spreadsheet saved it again."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlexp.core import spreadsheets
from rlexp.core.spreadsheets import Line, UnreadableError

FILE_NAME = "progress.csv"
STEPS, SECONDS = "time/total_timesteps", "time/time_elapsed"


@dataclass(frozen=True)
class Progress:
    names: list[str]  # of every column in the file
    columns: dict[str, np.ndarray]  # those asked for, in order of steps; NaN where a row has no value


def read_progress(path: Path, wanted: Collection[str]) -> Progress:
    names, rows = _table(spreadsheets.read_text(path))
    if twice := [name for name in (STEPS, SECONDS, *wanted) if names.count(name) > 1]:
        raise UnreadableError(f"has two columns named {twice[0]}; remove one")
    indices = {name: names.index(name) for name in (STEPS, SECONDS, *wanted) if name in names}
    try:
        columns = {name: np.array([float(row[i] or "nan") for _, row in rows]) for name, i in indices.items()}
    except ValueError:
        mark = spreadsheets.decimal_mark(cell for _, row in rows for cell in row)
        columns = {name: np.array([_number(row, i, name, mark) for row in rows]) for name, i in indices.items()}
    steps = columns[STEPS]
    if len(odd := np.flatnonzero(~np.isfinite(steps) | (steps != np.round(steps)))):
        line, row = rows[odd[0]]
        raise UnreadableError(f"has {row[indices[STEPS]]!r} as {STEPS} on line {line}, not a whole number; mend it")
    order = np.argsort(steps, kind="stable")
    return Progress(names, {name: values[order] for name, values in columns.items()})


def _table(text: str) -> tuple[list[str], list[Line]]:
    """The header, wherever it stands, and the rows below it."""
    header = next((line for line in text.splitlines() if STEPS in line), "")
    rows = spreadsheets.split(text, max(spreadsheets.DELIMITERS, key=header.count))
    for index, (_, names) in enumerate(rows):
        if STEPS in names:
            return names, spreadsheets.under_header(names, rows[index + 1 :])
    raise UnreadableError(f"has no {STEPS} column; restore its header, and save it as CSV")


def _number(row: Line, column: int, name: str, mark: str | None) -> float:
    line, cells = row
    try:
        return spreadsheets.read_number(cells[column], mark)
    except ValueError as error:
        raise UnreadableError(f"has {cells[column]!r} as {name} on line {line}, {error}; write it as 1234.5") from None
