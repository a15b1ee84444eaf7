"""Finding the table in a price file, below its titles and above its footnotes."""

import csv
import io
import re
import unicodedata

import pandas as pd

from rlexp.core.text import UnreadableError, decode
from rlexp.tasks.trading.cells import CURRENCY

NUMBER = rf"(?:[-+−(' ]|{CURRENCY})*[.,]?\d[\d.,'’ ]*(?:[eE][-+]?\d+)?(?:[ %)]|{CURRENCY})*"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SPELLED_DATE = rf"(?i)'?(\d{{4}} ?[-/年] ?\w|\d+[-/. ]+\d\d?[-/.] ?\d|(?=.*\d\d)(\w+,? )?[\d\W]*({_MONTH}))"
_DATE = ("date", "datetime", "timestamp", "tradedate", "opentime", "datum", "fecha", "data", "day", "time", "month")


def key(heading: str) -> str:
    """Headings are compared without case, spaces, signs, anything in brackets, and pandas' `.1` for a repeat."""
    return re.sub(r"\(.*\)|\.\d$|[\W_]", "", heading.lower())


def read_table(data: bytes, date_column: str | None) -> tuple[pd.DataFrame, str]:
    """The cells as text, by line and by heading, and the heading of the dates."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise UnreadableError("is a workbook or another packed file, not text; save it as CSV")
    text = unicodedata.normalize("NFKC", re.sub("[\ufeff\u200b\u200e\u200f\x00\x1a]", "", decode(data)))
    rows, header, date, separator = _find_headings(text, date_column)
    names, body = rows[header], [line for line in rows if line > header and rows[line] != rows[header]]
    for end in (0, -1):  # units come before the prices, and totals and footnotes after them
        while body[1:] and _is_a_note(rows[body[end]], date, may_be_a_total=end == -1):
            body.pop(end)
    if long := next((line for line in body if any(rows[line][len(names) :])), None):
        raise UnreadableError(f"has more cells than headings on line {long}; add one, or quote numbers with commas")
    table = pd.DataFrame([(rows[line] + [""] * len(names))[: len(names)] for line in body], body)
    has_numbers = [i for i in table if separator == " " or table[i].head(200).str.fullmatch(NUMBER).any()]
    for line in body:  # where a cell is left out, the later ones would pass for those of other columns
        if 1 < len(rows[line]) <= max(has_numbers, default=0) and _has_prices(rows[line], date):
            raise UnreadableError(f"has fewer cells than headings on line {line}; keep a comma for each empty cell")
    above = [row[1:] for line, row in rows.items() if line < header and len(row) == len(names) and any(row[1:])][-2:]
    if above and not any(names[1:]):  # yfinance heads each column with a ticker, or with that and a kind of price
        *tickers, kinds = sorted(above, key=lambda row: any("close" in key(cell) for cell in row))
        if tickers and any("close" in key(cell) for cell in kinds):
            table = table.set_index(date, append=True).set_axis([kinds, tickers[0]], axis=1)
            table = table.loc[:, [any(pair) for pair in table]].stack().fillna("")
            return table.rename_axis([None, "Date", "Ticker"]).reset_index([1, 2]), "Date"
        names = [names[0], *above[-1]]
    names = [f"{name} (column {i + 1})".strip() if name in ("", *names[:i]) else name for i, name in enumerate(names)]
    return table.set_axis(names, axis=1), names[date]


def _find_headings(text: str, date_column: str | None) -> tuple[dict[int, list[str]], int, int, str]:
    """The rows, the line of headings, the dates' column (by heading, or by a spelled date) and the separator."""
    for separator in "\t;|, ":  # read_csv can neither take rows of unknown widths nor tell their lines
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        split = ((reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader)
        rows = {line: row for line, row in split if any(row) and not row[0].startswith("# ")}
        named = unnamed = None
        for above, (line, row) in zip([0, *rows][:100], rows.items(), strict=False):  # no title is longer
            spelled = [i for i, cell in enumerate(row) if re.match(_SPELLED_DATE, cell) and _has_prices(row, i)]
            if named and not _is_a_note(row, named[1], may_be_a_total=True):
                is_a_ticker = not date_column and key(rows[named[0]][named[1]]) == "day" and named[1] not in spelled
                return rows, named[0], spelled[0] if is_a_ticker and spelled else named[1], separator
            known = [i for wanted in _DATE for i, cell in enumerate(row) if key(cell) == wanted and not date_column]
            if row[1:] and not spelled and (known or date_column in row):
                named = line, row.index(date_column) if date_column else known[0]
            unnamed = unnamed or (spelled and (above, spelled[0]))
        if unnamed and not date_column and len(rows.get(unnamed[0], ())) > max(1, unnamed[1]):
            return rows, *unnamed, separator
    raise UnreadableError("has no heading such as Date; add a row of headings, or name it in env.kwargs.date_column")


def _has_prices(row: list[str], date: int) -> bool:
    return any(re.fullmatch(NUMBER, cell) for cell in row[:date] + row[date + 1 :])


def _is_a_note(row: list[str], date: int, may_be_a_total: bool) -> bool:
    """A mistyped date has digits and prices, so it is not one."""
    when = "".join(row[date : date + 1])
    is_a_total = may_be_a_total and (when or row[0])[:1].isalpha() and not re.search(r"\d", when)
    return is_a_total or not (_has_prices(row, date) or (row[1:] and re.match(r"\d+[-/.]\w+[-/.]\d+$", when)))
