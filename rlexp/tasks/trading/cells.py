"""The dates and numbers in columns of text, whose index is the line in the file."""

import pandas as pd

from rlexp.core.text import UnreadableError

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽]|\b[A-Z]{3}\b"
_TIME = r"(?:,? (?:at )?|t)(\d\d?:\d\d.*)"
_ONE_WAY = ("%Y %m %d", "%Y %b %d", "%Y %m", "%Y %b", "%d %b %Y", "%b %d %Y", "%b %d %y", "%b %Y")
_FORMATS = {"day": "%d %m %Y,%d %m %y,%d %b %y", "month": "%m %d %Y,%m %d %y,%d %b %y", "year": "%y %m %d,%y %b %d"}


def refuse(cells: pd.Series, why: str) -> None:
    """The index is a line, or a line and what the cell means."""
    for place, cell in cells.head(1).items():
        where = f"{place[0]} as the {place[2]} of {place[1]}" if isinstance(place, tuple) else place
        raise UnreadableError(f"has {cell!r} on line {where}, {why}")


def is_blank(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(["", "-", "--", ".", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"])


def read_numbers(table: pd.DataFrame, wanted: pd.Series, comma: bool | None, semicolons: int) -> pd.DataFrame:
    """The wanted rows, by line and asset. The first cell that fits one decimal mark alone shows the file's mark."""
    cells, is_wanted = table.stack(), wanted.to_numpy().repeat(table.shape[1])
    text = cells.replace(CURRENCY, "", regex=True).str.strip("' ").replace(r"^−(.*)|^\((.*)\)$", r"-\1\2", regex=True)
    by_point, by_comma = _numbers(text, ".", " '’,"), _numbers(text, ",", " '’.")
    if comma is None and len(telling := by_comma.notna()[by_point.isna() != by_comma.isna()]):
        comma = telling.iloc[0]
    pointed = table.price[~is_blank(table.price)].str.contains(".", regex=False)  # 1.234 is in doubt beside a bare 987
    if comma is None and (semicolons >= table.index.levshape[0] or pointed.nunique() > 1 or "," in cells.str.cat()):
        doubtful = cells[is_wanted & by_point.notna() & (by_point != by_comma)]
        refuse(doubtful, "whose mark could separate thousands; set env.kwargs.decimal_comma to true or false")
    cells, values, mark = cells[is_wanted], (by_comma if comma else by_point)[is_wanted], "comma" if comma else "point"
    refuse(cells[values.isna() & ~is_blank(cells)], f"which is not a number with a decimal {mark}; mend it")
    refuse(cells[values.abs() > 1e30], "which is too large to learn from; mend it")
    is_price = cells.index.get_level_values(2) == "price"
    refuse(cells[is_price & (values <= 0)], "and a price must be above 0; mend it, or choose env.kwargs.assets")
    return pd.DataFrame(values.to_numpy().reshape(-1, table.shape[1]), table.index[wanted].droplevel(1))


def _numbers(text: pd.Series, mark: str, gap: str) -> pd.Series:
    """NaN where the marks do not fit. pandas' own `thousands` checks no groups, and would take 1200,5 for 12005."""
    number = rf"[-+]? ?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{gap}]\d\d\d?)*[{gap}]\d\d\d)([{mark}]\d*)?([eE][-+]?\d+)? ?%?"
    values = text.where(text.str.fullmatch(number), "nan").str.translate(str.maketrans(mark, ".", f"{gap}%"))
    return values.map(float) / text.str.endswith("%").map({True: 100, False: 1})


def read_dates(cells: pd.Series, day_first: bool | None, year_first: bool) -> pd.Series:
    """By strict formats, because a lenient parser swaps a day and a month in silence."""
    text = cells.str.lower().str.lstrip("'").str.replace(_TIME, "", regex=True)
    words = text.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|^\d+[.,]\d+$", "", regex=True)
    words = words.replace(r"^((?:18|19|20)\d\d)(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    words = words.str.findall(r"\d+|(?<![a-z])[a-z]{1,3}").str.join(" ")  # Friday, January 5th, 2024 is jan 5 2024
    by = {first: _parsed(words, *formats.split(",")) for first, formats in _FORMATS.items()}
    fits_day = by["day"].notna()[by["day"].isna() != by["month"].isna()]  # of the dates that fit only one order
    first = "year" if year_first else "day" if (all(fits_day.head(1)) if day_first is None else day_first) else "month"
    if day_first is None and not year_first:
        remedy = "set env.kwargs.day_first to true or false"
        # Two digits in front may be a year, unless the rows would then leap about much more than they do otherwise.
        year_leap, leap = (by[order].diff().abs().mean() for order in ("year", first))
        if by["year"].count() == len(cells) > 1 and not year_leap > 1.2 * leap:
            refuse(cells, f"which could have the year first; set env.kwargs.year_first=true if so, or else {remedy}")
        doubtful = by["day"].notna() & ~text.str.contains(r"[.a-z]")  # nobody puts the month first with dots
        refuse(cells[doubtful & fits_day.empty], f"which could have the day or the month first; {remedy}")
    dates = by[first].fillna(_parsed(words, *_ONE_WAY)).fillna(_counted(text)) + _time(cells)
    order = f" with the {first} first" * any(reading.count() for reading in by.values())
    refuse(cells[dates.isna()], f"which is not a date{order}; write it as 2024-01-31")
    far_off = (by[first].dt.year >= 2050) & ~words.str.contains(r"\d{4}")  # 62 is read as 2062
    refuse(cells[far_off], "whose century is unclear; write the year with four digits")
    return dates


def _parsed(text: pd.Series, *formats: str) -> pd.Series:
    dates = pd.to_datetime(text, format=formats[0], errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
    return dates.fillna(_parsed(text[dates.isna()], *formats[1:])) if formats[1:] else dates


def _counted(text: pd.Series) -> pd.Series:
    """A spreadsheet's days, which also serves for days that are only numbered, or Unix's s, ms or µs."""
    count = text.where(text.str.fullmatch(r"\d{1,16}([.,]\d+)?"), "nan").str.replace(",", ".").map(float)
    days = ((count - 25_569) * 86_400).round()  # as seconds since 1970, which is a spreadsheet's day 25,569
    micros = count.case_when([(count < 1e6, days * 1e6), (count < 1e10, count * 1e6), (count < 1e13, count * 1e3)])
    return pd.to_datetime(micros.round().astype("Int64"), unit="us")


def _time(cells: pd.Series) -> pd.Series:
    """Midnight marks a daily price, which belongs to its own date in any time zone. Other times become UTC."""
    time = cells.str.lower().str.extract(_TIME)[0].fillna("0:00").replace(r"utc|gmt|z$|\.(?!\d)", "", regex=True)
    time = time.replace(r"^(0?0:00[:0.]*|12:00[:0.]* ?am) ?[-+].*", "0:00", regex=True)
    return _parsed("2000-01-01 " + time, "mixed") - pd.Timestamp("2000-01-01")
