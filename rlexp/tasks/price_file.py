"""A user's price file as arrays, in order of date."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np

from rlexp.core import spreadsheets
from rlexp.core.errors import RequestError, suggest
from rlexp.core.spreadsheets import UnreadableError
from rlexp.tasks.dates import day_comes_first, read_date
from rlexp.tasks.price_table import Quote, read_quotes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """How to read a file, and which part of it. Each field is the `env.kwargs` key of that name."""

    assets: tuple[str, ...] = ()
    close: str | None = None
    features: tuple[str, ...] = ()
    first_date: datetime | None = None
    last_date: datetime | None = None
    day_first: bool | None = None
    decimal_comma: bool | None = None
    fill_gaps: bool = False


@dataclass(frozen=True)
class Prices:
    assets: list[str]
    dates: list[datetime]
    values: np.ndarray  # (dates, assets, 1 + features), with the closing price first


def read_prices(path: Path, reading: Reading) -> Prices:
    try:
        return _parsed(spreadsheets.read_text(path), path.name, reading)
    except UnreadableError as error:
        remedy = ". Set env.kwargs.prices to a CSV file" if isinstance(error.__cause__, OSError) else ""
        raise RequestError(f"The price file {path} {error}{remedy}.") from error


@lru_cache(maxsize=2)  # every environment of a run reads the same text
def _parsed(text: str, name: str, reading: Reading) -> Prices:
    quotes = read_quotes(text, reading.close, reading.features)
    date_of, mark = _dates(quotes, reading.day_first), _decimal_mark(quotes, text, reading.decimal_comma)
    assets = _assets(quotes, reading.assets)
    first, last = reading.first_date or datetime.min, reading.last_date or datetime.max
    last += timedelta(days=1, microseconds=-1) if last.time() == time() else timedelta()

    found: dict[datetime, dict[str, tuple[Quote, list[float]]]] = {}
    for quote in quotes:
        if quote.asset in assets and first <= date_of[quote.date] <= last and not spreadsheets.is_blank(quote.cells[0]):
            values = _numbers(quote, mark, reading.features)
            earlier, its_values = found.setdefault(date_of[quote.date], {}).setdefault(quote.asset, (quote, values))
            if earlier is not quote and not np.array_equal(values, its_values, equal_nan=True):
                raise UnreadableError(
                    f"has two prices of {quote.asset} for {quote.date}, on lines {earlier.line} and {quote.line}; "
                    "remove one, or add a Ticker column if they are of two assets"
                )
    dates = sorted(found)
    table = np.full((len(dates), len(assets), 1 + len(reading.features)), np.nan)
    for row, date in enumerate(dates):
        for asset, (_, values) in found[date].items():
            table[row, assets[asset]] = values
    if len(gaps := np.argwhere(np.isnan(table))) and not reading.fill_gaps:
        row, column, field = gaps[0]
        beside = next(iter(found[dates[row]].values()))[0]
        raise UnreadableError(
            f"has no {('price', *reading.features)[field]} of {list(assets)[column]} for {beside.date}, near line "
            f"{beside.line}, where it has prices of {_listed(found[dates[row]])}; add it, choose env.kwargs.assets, "
            "or set env.kwargs.fill_gaps=true to keep the one before"
        )
    for row in np.unique(gaps[gaps[:, 0] > 0, 0]):
        np.copyto(table[row], table[row - 1], where=np.isnan(table[row]))
    start = int(np.isnan(table).any(axis=(1, 2)).sum())
    if len(dates) - start < 2:
        within = " from env.kwargs.first_date to last_date" * bool(reading.first_date or reading.last_date)
        raise UnreadableError(f"has fewer than two dates with every asset's price{within}, so there is no step to take")
    log.info(
        f"{name}: {len(dates) - start:,} dates from {dates[start]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}, "
        f"with prices of {_listed(assets)}"
    )
    return Prices(list(assets), dates[start:], table[start:])


def _listed(assets: Collection[str]) -> str:
    return ", ".join(list(assets)[:10]) + f" and {len(assets) - 10:,} more" * (len(assets) > 10)


def _assets(quotes: list[Quote], chosen: tuple[str, ...]) -> dict[str, int]:
    """Each asset's place in the action. Sorting keeps it the same in files that list them in another order."""
    if nameless := [quote for quote in quotes if not quote.asset]:
        raise UnreadableError(f"names no asset on line {nameless[0].line}; fill it in")
    known = sorted({quote.asset for quote in quotes}, key=lambda asset: (asset.casefold(), asset))
    for asset in chosen:
        if asset not in known:
            raise UnreadableError(
                f"has no asset {asset}, which env.kwargs.assets names.{suggest(asset, known)} It has {_listed(known)}"
            )
    return {asset: index for index, asset in enumerate(dict.fromkeys(chosen) or known)}


def _dates(quotes: list[Quote], day_first: bool | None) -> dict[str, datetime]:
    lines = {quote.date: quote.line for quote in reversed(quotes)}
    cells = list(dict.fromkeys(quote.date for quote in quotes))
    day_first, dates = day_comes_first(cells) if day_first is None else day_first, {}
    for cell in cells:
        try:
            dates[cell] = read_date(cell, day_first)
        except ValueError as error:
            raise UnreadableError(f"has the date {cell!r} on line {lines[cell]}, {error}") from None
    return dates


def _decimal_mark(quotes: list[Quote], text: str, decimal_comma: bool | None) -> str | None:
    """If no number settles it, 1.234 has a decimal point, unless it stands among semicolons or beside a bare 987."""
    if decimal_comma is not None:
        return "," if decimal_comma else "."
    cells = [cell for quote in quotes for cell in quote.cells]
    pointed = {"." in quote.cells[0] for quote in quotes if not spreadsheets.is_blank(quote.cells[0])}
    has_semicolons = text.count(";") >= len({quote.line for quote in quotes})
    is_plain = len(pointed) == 1 and not has_semicolons and not any("," in cell for cell in cells)
    return spreadsheets.decimal_mark(cells) or ("." if is_plain else None)


def _numbers(quote: Quote, mark: str | None, features: tuple[str, ...]) -> list[float]:
    values = []
    for name, cell in zip(("price", *features), quote.cells, strict=True):
        where = f"has {cell!r} as the {name} of {quote.asset} on line {quote.line}"
        try:
            values.append(spreadsheets.read_number(cell, mark))
        except ValueError as error:
            remedy = "write it as 1234.5" if mark else "set env.kwargs.decimal_comma to true or false"
            raise UnreadableError(f"{where}, {error}; {remedy}") from None
        if abs(values[-1]) > 1e30:
            raise UnreadableError(f"{where}, which is too large to learn from; mend it")
        if not values[0] > 0:
            raise UnreadableError(f"{where}, and a price must be above 0; mend it, or leave it blank")
    return values
