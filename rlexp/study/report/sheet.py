"""A table of numbers in a text file, as a program wrote it or as a person typed or saved it."""

import csv
import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from rlexp.core.text import UnreadableError

_MOST_TITLE_LINES = 100
_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "null", "none"}
_MULTIPLES = {"k": 1e3, "m": 1e6}
_NUMERIC = re.compile(r"[-+−']?[.,]?\d.*")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")
_WITH_DECIMALS = re.compile(r"[-+−]?(?:\d[\d.,]*)?([.,])(\d+)([eE][-+]?\d+)?")


@dataclass
class Sheet:
    headings: list[str]
    rows: dict[int, list[str]]  # by line, each as long as the headings
    separator: str

    @classmethod
    def find(cls, text: str, are_headings: Callable[[list[str]], bool]) -> "Sheet | None":
        """Titles, notes and empty rows are passed over."""
        for above, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES)):
            for separator in sorted(",;\t|", key=line.count, reverse=True):
                try:
                    if are_headings(_rows(line, separator).get(1, [])):
                        return cls._below(_rows(text.split("\n", above)[-1], separator), above, separator)
                except csv.Error as error:
                    raise UnreadableError(f"cannot be read ({error}); save it as CSV") from error
        return None

    @classmethod
    def _below(cls, rows: dict[int, list[str]], above: int, separator: str) -> "Sheet":
        width = len(headings := rows.pop(1))
        rows = {above + line: row for line, row in rows.items() if row != headings and any(map(_NUMERIC.match, row))}
        if long := next((line for line, row in rows.items() if any(row[width:])), None):
            raise UnreadableError(f"has more cells than headings on line {long}; add one, or quote numbers with commas")
        return cls(headings, {line: (row + [""] * width)[:width] for line, row in rows.items()}, separator)

    def texts(self, heading: str) -> list[str]:
        if self.headings.count(heading) > 1:
            raise UnreadableError(f"has two columns named {heading}; remove one")
        column = self.headings.index(heading)
        return [row[column] for row in self.rows.values()]

    def numbers(self, heading: str, whole: bool = False) -> np.ndarray:
        """NaN where a row has no value."""
        values = []
        for line, cell in zip(self.rows, self.texts(heading), strict=True):
            try:
                values.append(self._number(cell, whole))
            except ValueError as error:
                raise UnreadableError(f"has {cell!r} as {heading}, {error}; mend line {line}") from None
        return np.array(values, dtype=float)

    def _number(self, cell: str, whole: bool) -> float:
        if not whole and cell[-4:-3] != ".":  # nearly every cell of a log, of which a report may read millions
            try:
                return float(cell or "nan")
            except ValueError:
                pass
        text = re.sub(r"[\s'’]", "", cell).replace("−", "-").lower()
        if text in _NO_VALUE:
            return math.nan
        multiple = _MULTIPLES.get(text[-1], 1) if whole else 1
        text = text[:-1] if multiple > 1 else text
        if (grouped := _GROUPED.fullmatch(text)) and not self._has_decimals(text, whole and multiple == 1):
            text = text.replace(grouped[1], "")
        try:
            value = float(text.replace(",", ".")) * multiple
        except ValueError:
            raise ValueError("not a number") from None
        if whole and not round(value, 6).is_integer():
            raise ValueError("not a whole number")
        return round(value) if whole else value

    def _has_decimals(self, text: str, whole: bool) -> bool:
        """Whether 1,234 is near 1 or near 1000. The file's other numbers usually show it."""
        if not (either := _EITHER_WAY.fullmatch(text)):
            return False
        if len(self._decimal_marks) == 1:
            return either[1] in self._decimal_marks
        if whole or (either[1] == "." and self.separator != ";"):
            return not whole
        raise ValueError("which may have thousands or decimals; write it with a decimal point and no grouping")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        marks = set()
        for cell in {cell.lstrip("−") for row in self.rows.values() for cell in row}:
            if (found := _WITH_DECIMALS.fullmatch(cell)) and not _EITHER_WAY.fullmatch(cell):
                is_grouped = (grouped := _GROUPED.fullmatch(cell)) and not grouped[3]
                marks.add(",.".replace(found[1], "") if is_grouped else found[1])
        return marks


def _rows(text: str, separator: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, row) for row in reader)
    return {line: [cell.strip() for cell in row] for line, row in numbered}
