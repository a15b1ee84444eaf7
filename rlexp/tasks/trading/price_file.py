"""A user's price file as a table of numbers, in order of date."""

import csv
import logging
import os
from datetime import datetime, time, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rlexp.core.errors import RequestError, some, suggest
from rlexp.core.text import UnreadableError
from rlexp.tasks.trading.cells import is_blank, read_dates, read_numbers, refuse
from rlexp.tasks.trading.columns import read_quotes, refuse_candles
from rlexp.tasks.trading.table import key, read_table


class Reading(NamedTuple):
    """How to read a file, and which part of it. Each field is the `env.kwargs` key of that name."""

    assets: tuple[str, ...] = ()
    close: str | None = None
    features: tuple[str, ...] = ()
    first_date: datetime = datetime.min
    last_date: datetime = datetime.max
    date_column: str | None = None
    ticker_column: str | None = None
    day_first: bool | None = None
    year_first: bool = False
    decimal_comma: bool | None = None
    fill_gaps: bool = False


def read_prices(source: object, reading: Reading) -> pd.DataFrame:
    """A row for each date. For each asset in turn, the columns are its price and then its features."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_frame(pd.DataFrame(source), reading)
    if not isinstance(source, str | int | float | os.PathLike):
        raise RequestError(f"env.kwargs.prices must be a CSV file or a DataFrame, not a {type(source).__name__}.")
    path = Path(str(source))
    try:
        return _parsed(path.expanduser().read_bytes(), path.name, reading)
    except UnreadableError as error:
        raise RequestError(f"The price file {path} {error}.") from error
    except (OSError, ValueError, csv.Error) as error:
        raise RequestError(f"The price file {path} cannot be read ({error}). Name a sound CSV file.") from error


def _from_frame(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """By way of its text, which keeps every digit, so that it meets the same checks as a file."""
    only_counts = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    if frame.index.names == [None] and not only_counts:
        frame = frame.rename_axis(reading.date_column or "Date")
    text = frame.to_csv(index=not only_counts)
    try:
        return _parsed(text.encode(), "DataFrame", reading._replace(decimal_comma=bool(reading.decimal_comma)))
    except UnreadableError as error:
        raise RequestError(f"The DataFrame of prices, as to_csv() writes it, {error}.") from error


@lru_cache(maxsize=2)  # every environment of a run reads the same file
def _parsed(data: bytes, name: str, reading: Reading) -> pd.DataFrame:
    table, date = read_table(data, reading.date_column)
    quotes, used = read_quotes(table, date, reading.close, reading.features, reading.assets, reading.ticker_column)
    refuse(quotes.date[quotes.asset == ""], "with no asset beside it; fill it in")
    known = sorted(set(quotes.asset), key=lambda asset: (asset.casefold(), asset))  # the same for any order in the file
    assets = list(dict.fromkeys(reading.assets)) or known
    for asset in sorted(set(assets) - set(known)):
        raise UnreadableError(f"has no {asset} for env.kwargs.assets.{suggest(asset, known)} It has {some(known, 20)}")
    spelled = quotes.date.drop_duplicates()
    when = quotes.date.map(read_dates(spelled, reading.day_first, reading.year_first).set_axis(spelled))
    last = reading.last_date + timedelta(days=1, microseconds=-1) * (reading.last_date.time() == time())
    wanted = quotes.asset.isin(assets) & when.between(reading.first_date, last) & ~is_blank(quotes[0])
    cells = quotes.drop(columns="date").set_index("asset", append=True)
    cells.columns = ["price", *(f"feature {feature}" for feature in reading.features)]
    values = read_numbers(cells, wanted, reading.decimal_comma, data.count(b";"))
    values = values.assign(when=when[wanted], asset=quotes.asset[wanted]).drop_duplicates()
    again = quotes.date.groupby(level=0).first()[values.index[values.duplicated(["when", "asset"])]]
    refuse(again, "with a second price for that date; remove one, or name the assets' column: env.kwargs.ticker_column")
    columns = pd.MultiIndex.from_product([assets, range(1 + len(reading.features))])
    prices = values.pivot(index="when", columns="asset").swaplevel(axis=1).reindex(columns=columns)
    for asset, field in [] if reading.fill_gaps else columns[prices.isna().any()]:
        gaps, what = when.isin(prices.index[prices[asset, field].isna()]), ("price", *reading.features)[field]
        remedy = "add it, choose env.kwargs.assets, or set env.kwargs.fill_gaps=true to keep the one before"
        refuse(quotes.date[gaps], f"but no {what} of {asset} for that date; {remedy}")
    if len(prices := prices.ffill().dropna()) < 2:
        within = " from env.kwargs.first_date to last_date" * (not when.between(reading.first_date, last).all())
        raise UnreadableError(
            f"has fewer than two dates with every asset's price{within}, in the columns {some(used, 20)}; "
            "add dates, or choose env.kwargs.close and env.kwargs.assets"
        )
    if set(known) <= set(table) and not reading.assets:
        refuse_candles(prices.droplevel(1, axis=1))
    unused = ", ".join(column for column in table if column not in used and (key(column) or table[column].any()))
    logging.getLogger(__name__).info(
        f"{name}: {len(prices):,} dates from {prices.index[0]:%Y-%m-%d} to {prices.index[-1]:%Y-%m-%d}, with prices of "
        f"{some(assets, 20)}. Columns read: {some(used, 20)}. Not read: {unused or 'none'}."
    )
    return prices
