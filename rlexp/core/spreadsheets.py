"""Text tables as people and spreadsheets save them: any usual encoding, delimiter and way of writing numbers."""

import codecs
import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

DELIMITERS = "\t;|,"
Line = tuple[int, list[str]]
"""A row's line number and its cells."""

_BLANKS = {"", "-", "--", ".", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_CURRENCY = re.compile(r"[A-Z]{0,2}\$|[€£¥₹₩₽]|\b[A-Z]{3}\b")
_NUMBER = re.compile(r"(?P<sign>[-+]?) ?(?P<digits>[.,]?\d[\d.,' ]*?)(?P<power>[eE][-+]?\d+)? ?(?P<percent>%?)")
_GROUPED = r"[1-9]\d{{0,2}}(?:[ '{0}]\d{{2,3}})*[ '{0}]\d{{3}}"  # pairs too, as in India's 1,23,456
_WRITTEN_WITH = {mark: re.compile(rf"(?:{_GROUPED.format(other)}|\d*)(?:[{mark}]\d*)?") for mark, other in (".,", ",.")}


class UnreadableError(Exception):
    """Its message follows the file's name."""


def read_text(path: Path) -> str:
    """Without invisible marks, and with one spelling for each accent, digit and space."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise UnreadableError("is a workbook or another packed file, not text; save it as CSV")
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif 0 in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8" else encoding, errors="replace")
    return unicodedata.normalize("NFKC", re.sub("[\ufeff\u200b\u200e\u200f\x00\x1a]", "", text))


def split(text: str, delimiter: str, most: int | None = None) -> list[Line]:
    """Every row that is not blank, or the first `most` of them, with each cell's spaces tidied."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader)
    try:
        return list(islice((row for row in rows if any(row[1])), most))
    except csv.Error as error:
        raise UnreadableError(f"is not valid CSV on line {reader.line_num} ({error}); check its quotes") from error


def under_header(names: list[str], rows: list[Line]) -> list[Line]:
    """The rows, each as wide as the header."""
    for line, row in rows:
        if any(row[len(names) :]):
            raise UnreadableError(
                f"has {len(row)} cells on line {line}, under {len(names)} names; a number with a comma needs quotes"
            )
    return [(line, row if len(row) == len(names) else (row + [""] * len(names))[: len(names)]) for line, row in rows]


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def looks_like_a_number(cell: str) -> bool:
    return _parts(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """1,234 is a thousand or about one, so the mark is that of the first cell which can be read in only one way."""
    for cell in cells:
        if ("." in cell or "," in cell) and (parts := _parts(cell)):
            fitting = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(parts["digits"])]
            if len(fitting) == 1:
                return fitting[0]
    return None


def read_number(cell: str, mark: str | None) -> float:
    """NaN for a blank. With no mark, a cell that would need one is refused. The error's message follows the cell."""
    if mark == "." and cell.replace(".", "", 1).isdecimal():  # nearly every cell of a large file
        return float(cell)
    if is_blank(cell):
        return math.nan
    if (parts := _parts(cell)) is None:
        raise ValueError("which is not a number")
    digits = parts["digits"]
    if mark is None and ("." in digits or "," in digits):
        raise ValueError("where the mark could be a decimal one or could separate thousands")
    if not _WRITTEN_WITH[mark or "."].fullmatch(digits):
        raise ValueError(f"which is not a number with a decimal {'comma' if mark == ',' else 'point'}, as others are")
    whole, _, fraction = digits.partition(mark or ".")
    value = float(f"{parts['sign']}{re.sub('[^0-9]', '', whole)}.{fraction}{parts['power'] or ''}")
    return value / 100 if parts["percent"] else value


def _parts(cell: str) -> re.Match[str] | None:
    text = _CURRENCY.sub("", cell).replace("−", "-").replace("’", "'").strip("' ")
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1].strip()}"
    return _NUMBER.fullmatch(text)
