"""Reading `progress.csv`, as rlexp wrote it or as a spreadsheet saved it again."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FILE_NAME = "progress.csv"
STEPS, SECONDS = "time/total_timesteps", "time/time_elapsed"

_DELIMITERS = ",;\t|"
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-"}
# What cannot be a thousands separator: not before exactly three digits, or after a lone zero.
_DECIMAL_MARK = re.compile(r"-?(?:0([.,])\d+|[\d., ']*\d([.,])(?:\d{1,2}|\d{4,}))(?:e[-+]?\d+)?")


class UnreadableError(Exception):
    """Its message completes "progress.csv …"."""


@dataclass(frozen=True)
class Progress:
    names: list[str]  # of every column in the file
    columns: dict[str, np.ndarray]  # those asked for, in order of steps; NaN where a row has no value


def read_progress(path: Path, wanted: Collection[str]) -> Progress:
    names, rows = _table(_decoded(path))
    if twice := [name for name in (STEPS, SECONDS, *wanted) if names.count(name) > 1]:
        raise UnreadableError(f"has two columns named {twice[0]}; remove one")
    indices = {name: names.index(name) for name in (STEPS, SECONDS, *wanted) if name in names}
    try:
        columns = {name: np.array([float(row[i] or "nan") for _, row in rows]) for name, i in indices.items()}
    except ValueError:
        parse = _number_parser([row for _, row in rows])
        columns = {name: np.array([parse(row[i], name, line) for line, row in rows]) for name, i in indices.items()}
    steps = columns[STEPS]
    if len(odd := np.flatnonzero(~np.isfinite(steps) | (steps != np.round(steps)))):
        line, row = rows[odd[0]]
        raise UnreadableError(f"has {row[indices[STEPS]]!r} as {STEPS} on line {line}, not a whole number; mend that row")
    order = np.argsort(steps, kind="stable")
    return Progress(names, {name: values[order] for name, values in columns.items()})


def _decoded(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def _table(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, wherever it stands, and each row below it with its line number."""
    lines = list(io.StringIO(text, newline=None))
    start = next((i for i, line in enumerate(lines) if STEPS in line), None)
    if start is None:
        raise UnreadableError(f"has no {STEPS} column; restore its header, and save it as CSV")
    reader = csv.reader(lines[start:], delimiter=max(_DELIMITERS, key=lines[start].count), skipinitialspace=True)
    try:
        names = [name.strip() for name in next(reader)]
        rows = [(start + reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        raise UnreadableError(f"is not valid CSV on line {start + reader.line_num}: {error}") from error
    if STEPS not in names:
        raise UnreadableError("has a header that does not split into columns; save it with commas between them")
    for line, row in rows:
        if any(row[len(names) :]):
            raise UnreadableError(f"has {len(row)} cells on line {line}, under {len(names)} names; mend that row")
        row += [""] * (len(names) - len(row))
    return names, rows


def _number_parser(rows: list[list[str]]) -> Callable[[str, str, int], float]:
    """1,234 is a thousand or about one, so the file's other cells must show which mark is its decimal one."""
    found = (_DECIMAL_MARK.fullmatch(_tidied(cell)) for row in rows for cell in row if cell)
    marks = {match[1] or match[2] for match in found if match}
    decimal = marks.pop() if len(marks) == 1 else None
    grouped = re.compile(rf"-?\d{{1,3}}(?:[ '{'.' if decimal == ',' else ',' if decimal else ''}]\d{{3}})+(?!\d)")

    def parse(cell: str, name: str, line: int) -> float:
        text = _tidied(cell)
        if text in _BLANKS:
            return np.nan
        if whole := grouped.match(text):
            text = re.sub(r"[ '.,]", "", whole[0]) + text[whole.end() :]
        try:
            return float(text.replace(",", ".") if decimal == "," else text)
        except ValueError:
            raise UnreadableError(
                f"has {cell!r} as {name} on line {line}, which is not clearly a number; write numbers as 1234.5"
            ) from None

    return parse


def _tidied(cell: str) -> str:
    return " ".join(cell.split()).lower().replace("−", "-").replace("’", "'")
