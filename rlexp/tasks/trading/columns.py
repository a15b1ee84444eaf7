"""What each column of a price file means."""

import re
from collections.abc import Sequence

import pandas as pd

from rlexp.core.errors import some, suggest
from rlexp.core.text import UnreadableError
from rlexp.tasks.trading.cells import is_blank
from rlexp.tasks.trading.table import NUMBER, key

# In each list the first heading that a file has wins.
_TICKER = ("ticker", "symbol", "tic", "asset", "stock", "code", "name")
_CLOSE = ("adjclose", "adjustedclose", "close", "closelast", "closeprice", "closingprice", "price", "last")
_COUNTERS = ("index", "unnamed0", "id", "no", "row", "year", "month", "week", "day", "weekday")
_NO_CLOSE = r"(?i)[vw]olum|%|(?<![a-z])(open|high|vol)(?! ?[a-z])|\(column \d+\)"  # LOW is a ticker
_REMEDY = "name the column to trade at with env.kwargs.close, or list a column for each asset in env.kwargs.assets"


def read_quotes(
    table: pd.DataFrame,
    date: str,
    close: str | None,
    features: Sequence[str],
    assets: Sequence[str],
    ticker: str | None,
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each date and asset, of `date`, `asset`, the price and the features. Also the headings that it used."""
    when = [date, *(n for n in table if n != date and key(n) == "time" and table[n].str.match(r"\d+:").any())]
    dates = table[date].str.cat(table[when[1:]], sep=" ").str.strip()
    # A column of notes may have a number here and there, and a column of prices may have a slip.
    share = table.apply(lambda cells: cells[~is_blank(cells)].head(200).str.fullmatch(NUMBER).mean())
    numeric = [name for name in table if name not in when and key(name) and share[name] >= 0.5]
    labels = [name for name in table if name not in numeric or key(name) in _TICKER[:3]]
    ticker = _column(list(table) if ticker else labels, ticker, "ticker_column", _TICKER)
    chosen = [name for name in table if name in assets and name not in when and not (ticker or close or features)]
    if not chosen and (price := _column(list(table), close, "close", _CLOSE)):
        used = [price, *(_column(list(table), feature, "features") for feature in features)]
        quotes = (
            table[used].set_axis(range(len(used)), axis=1).assign(date=dates, asset=table[ticker] if ticker else price)
        )
        return quotes, [*when, *used, *([ticker] if ticker else [])]
    counters = [name for name in numeric if key(name) in _COUNTERS and table[name].str.fullmatch(r"\d*").all()]
    used = [name for name in table if (name in numeric and name not in counters) or name in chosen]
    doubtful = [name for name in used if re.search(_NO_CLOSE, name)]
    doubtful += [name for name in counters if key(name) == "day" and pd.to_numeric(table[name]).min() > 31]  # a ticker
    if doubtful and not chosen:
        raise UnreadableError(f"has no Close column, and {doubtful[0]} may not be an asset of its own; {_REMEDY}")
    if features or ticker or not used:
        raise UnreadableError(f"has no Close column among {some(table, 20)}; {_REMEDY}")
    if others := [name for name in table if key(name) == key(date) != "" and not table[name].equals(table[date])]:
        raise UnreadableError(f"has other dates under {others[0]} than under {date}; keep one column of dates")
    quotes = pd.concat(pd.DataFrame({0: table[name], "date": dates, "asset": name}) for name in used)
    return quotes.sort_index(kind="stable"), [*when, *(chosen or used)]


def refuse_candles(prices: pd.DataFrame) -> None:
    """One asset's open, high, low and close, in any language: they lie near each other, and two bound the others.

    A heading in capitals is taken for a ticker.
    """
    near = prices.loc[:, (prices.median() / prices.median().median()).between(0.94, 1.06)]
    highest, lowest = (near.columns[near.eq(edge, axis=0).all()] for edge in (near.max(axis=1), near.min(axis=1)))
    if near.shape[1] >= 4 and prices.shape[1] <= 9 and len(highest) and len(lowest) and not highest[0].isupper():
        raise UnreadableError(f"may have one asset's high under {highest[0]} and its low under {lowest[0]}; {_REMEDY}")


def _column(names: list[str], given: str | None, option: str, usual: Sequence[str] = ()) -> str:
    """The heading that the option names, or else the first usual one, or else none."""
    found = [name for wanted in ([key(given)] if given else usual) for name in names if key(name) == wanted]
    if given and not found:
        raise UnreadableError(
            f"has no {given} for env.kwargs.{option}.{suggest(given, names)} It has {some(names, 20)}"
        )
    if given not in found and found[1:] and key(found[0]) == key(found[1]):
        raise UnreadableError(f"has both {found[0]} and {found[1]}; {'name one in full' if given else _REMEDY}")
    return given if given and given in found else next(iter(found), "")
