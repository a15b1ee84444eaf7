"""Finding the table in a price file, and which column holds what."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from rlexp.core import spreadsheets
from rlexp.core.errors import suggest
from rlexp.core.spreadsheets import Line, UnreadableError
from rlexp.tasks.dates import is_a_date, is_spelled_as_a_date

# Headings are compared without case, spaces and signs. In each list the first that a file has wins.
_DATE = ("date", "datetime", "timestamp", "tradedate", "datum", "fecha", "data", "day", "time", "month")
_ASSET = ("ticker", "symbol", "tic", "asset", "stock", "code", "name")
_CLOSE = ("adjclose", "adjustedclose", "close", "closelast", "closeprice", "closingprice", "price", "last")
_BESIDE_A_CLOSE = ("open", "high", "volume", "vol")
_COUNTERS = ("", "index", "unnamed0", "id", "no", "row", "year", "month", "week", "day", "weekday")
_MOST_TITLE_ROWS = 100


class Quote(NamedTuple):
    """One asset on one date, as text."""

    line: int
    date: str
    asset: str
    cells: list[str]  # its closing price, then its features


def read_quotes(text: str, close: str | None, features: Sequence[str]) -> list[Quote]:
    names, date, rows = _table(text)
    keys = [_key(name) for name in names]
    time = keys.index("time") if "time" in keys and keys[date] != "time" else None
    dated = [(line, row[date] if time is None else f"{row[date]} {row[time]}".strip(), row) for line, row in rows]

    price = _column(names, close, "close") if close else _first(keys, _CLOSE)
    asset = _first(
        [key if not _has_numbers(rows, i) or key in _ASSET[:3] else "" for i, key in enumerate(keys)], _ASSET
    )
    if price is not None:
        columns = [price, *(_column(names, feature, "features") for feature in features)]
        _require_distinct([name for name in names if _key(name) in {keys[column] for column in columns}])
        return [
            Quote(line, when, names[price] if asset is None else row[asset], [row[column] for column in columns])
            for line, when, row in dated
        ]
    if features or asset is not None or _first(keys, _BESIDE_A_CLOSE) is not None:
        raise UnreadableError(f"has no Close column among {', '.join(names)}; name it with env.kwargs.close")
    columns = [
        i for i, key in enumerate(keys) if i not in (date, time) and key not in _COUNTERS and _has_numbers(rows, i)
    ]
    if not columns:
        raise UnreadableError(f"has no named column of prices beside {names[date] or 'its dates'}; add one")
    _require_distinct([names[column] for column in columns])
    return [Quote(line, when, names[column], [row[column]]) for line, when, row in dated for column in columns]


def _key(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name.lower())


def _first(keys: list[str], wanted: Sequence[str]) -> int | None:
    return next((keys.index(key) for key in wanted if key in keys), None)


def _column(names: list[str], name: str, option: str) -> int:
    if (found := _first([_key(other) for other in names], [_key(name)])) is None:
        raise UnreadableError(
            f"has no column {name}, which env.kwargs.{option} names.{suggest(name, names)} It has {', '.join(names)}"
        )
    return found


def _has_numbers(rows: list[Line], column: int) -> bool:
    """A column of notes may have a number here and there, and a column of prices may have a slip."""
    filled = list(islice((row[column] for _, row in rows if not spreadsheets.is_blank(row[column])), 200))
    return 2 * sum(map(spreadsheets.looks_like_a_number, filled)) >= len(filled) > 0


def _require_distinct(names: list[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise UnreadableError(f"has two columns named {twice[0]}; rename or remove one")


def _table(text: str) -> tuple[list[str], int, list[Line]]:
    """The headings, which of them is the date's, and the rows, without titles, footnotes and repeated headings."""
    for delimiter in f"{spreadsheets.DELIMITERS} ":
        if (found := _header(_without_comments(text, delimiter, _MOST_TITLE_ROWS))) is None:
            continue
        (header, date, start), rows = found, _without_comments(text, delimiter)
        names = rows[header][1]
        body = [row for row in rows[start:] if row[1] != names]
        while _is_a_footnote(body[-1][1], date):
            body.pop()
        if [cells[0] for _, cells in rows[max(0, start - 3) : start - 1]] == ["Price", "Ticker"]:
            return _unstacked(rows[start - 3][1], rows[start - 2], body)
        return names, date, spreadsheets.under_header(names, body)
    raise UnreadableError("has no table of prices; it needs a row of headings, then rows with a date and a price")


def _without_comments(text: str, delimiter: str, most: int | None = None) -> list[Line]:
    return [row for row in spreadsheets.split(text, delimiter, most) if not row[1][0].startswith("# ")]


def _header(rows: list[Line]) -> tuple[int, int, int] | None:
    """The row of headings, the date's column and the first row of prices."""
    top = [cells for _, cells in rows]
    header, date = None, 0
    for index, cells in enumerate(top):
        if header is not None and len(cells) > date and is_a_date(cells[date]):
            # Between them may lie a row of units, or rows with a mistyped date, which must not be passed over.
            return (
                header,
                date,
                next(i for i in range(header + 1, index + 1) if i == index or _has_prices(top[i], date)),
            )
        named = _first([_key(name) for name in cells], _DATE)
        if named is not None and len(cells) > 1 and not any(map(is_spelled_as_a_date, cells)):
            header, date = index, named
    for index, cells in enumerate(top):  # the dates have a heading that is not known here, or none
        for date in (column for column, cell in enumerate(cells) if is_spelled_as_a_date(cell)):
            if _has_prices(cells, date):
                above = (i for i in reversed(range(index)) if len(top[i]) <= date or not top[i][date][:1].isdigit())
                header = next(above, None)
                return None if header is None or len(top[header]) <= max(1, date) else (header, date, header + 1)
    return None


def _has_prices(cells: list[str], date: int) -> bool:
    return any(map(spreadsheets.looks_like_a_number, cells[:date] + cells[date + 1 :]))


def _is_a_footnote(cells: list[str], date: int) -> bool:
    """A line of text, or a total. A mistyped date has digits and prices, so it is not one."""
    when = cells[date] if date < len(cells) else ""
    is_labelled = bool(re.match(r"[^\W\d]", when or cells[0])) and not re.search(r"\d", when)
    return not is_a_date(when) and (is_labelled or not _has_prices(cells, date))


def _unstacked(fields: list[str], tickers: Line, body: list[Line]) -> tuple[list[str], int, list[Line]]:
    """yfinance heads each column with a field and, below it, a ticker. That becomes a row for each date and ticker."""
    (_, assets), *body = spreadsheets.under_header(fields, [tickers, *body])
    names, rows = list(dict.fromkeys(fields[1:])), []
    for line, row in body:
        cells = dict(zip(zip(assets, fields, strict=True), row, strict=True))
        for asset in dict.fromkeys(assets[1:]):
            rows.append((line, [row[0], asset, *(cells.get((asset, name), "") for name in names)]))
    return ["Date", "Ticker", *names], 0, rows
