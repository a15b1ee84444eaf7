"""Dates as price files spell them. Nothing is guessed: 01/02/2024 is read only once its order is known."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:,? (?:at )?|t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(?P<year>\d{4}) ?[-/.年 ] ?(?P<month>\d\d?|[a-z]{3,9})(?: ?[-/.月 ] ?(?P<day>\d\d?)[.日]?)?")
_COMPACT = re.compile(r"(?P<year>(?:18|19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)")
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
_NAMED_MONTH = (
    re.compile(rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}"),
    re.compile(rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}"),
    re.compile(rf"{_MONTH}[-/ ](?P<year>\d{{4}})"),
)
_EITHER_WAY = re.compile(rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?{_YEAR}")
_COUNT = re.compile(r"\d+(?:[.,]\d+)?")
_SPREADSHEET_ZERO, _UNIX_ZERO = datetime(1899, 12, 30), datetime(1970, 1, 1)


def is_spelled_as_a_date(cell: str) -> bool:
    """Unlike a bare number, which is a date only under a date's heading."""
    return not _COUNT.fullmatch(cell) and any(_reads(cell, order) for order in (True, False))


def is_a_date(cell: str) -> bool:
    return any(_reads(cell, order) for order in (True, False))


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """As the first date with a day above 12 shows. Failing that, dots say so: nobody puts the month first with them."""
    dotted = None
    for cell in cells:
        if found := _EITHER_WAY.fullmatch(_date_and_time(cell)[0]):
            if (int(found["first"]) > 12) != (int(found["second"]) > 12):
                return int(found["first"]) > 12
            dotted = found["mark"] == "." or None
    return dotted


def read_date(cell: str, day_first: bool | None) -> datetime:
    """The error's message follows the cell."""
    text, time = _date_and_time(cell)
    if found := _EITHER_WAY.fullmatch(text):
        if day_first is None:
            raise ValueError("which could have the day or the month first; set env.kwargs.day_first to true or false")
        day, month = (found["first"], found["second"]) if day_first else (found["second"], found["first"])
        order = f" with the {'day' if day_first else 'month'} first"
    elif found := next(filter(None, (form.fullmatch(text) for form in (_YEAR_FIRST, _COMPACT, *_NAMED_MONTH))), None):
        day, month, order = found.groupdict().get("day") or "1", found["month"], ""
    elif _COUNT.fullmatch(text) and (count := float(text.replace(",", "."))) < 1e13:
        return _from_count(count) + time
    else:
        raise ValueError("which is not a date; write it as 2024-01-31")
    year = int(found["year"])
    year += 0 if year >= 100 else 1900 if year >= 69 else 2000
    try:
        return datetime(year, int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day)) + time
    except (ValueError, OverflowError):
        raise ValueError(f"which is not a date{order}; write it as 2024-01-31") from None


def _reads(cell: str, day_first: bool) -> bool:
    try:
        read_date(cell, day_first)
    except ValueError:
        return False
    return True


def _date_and_time(cell: str) -> tuple[str, timedelta]:
    """Midnight marks a daily price, which belongs to its own date in any time zone. Other times become UTC."""
    text = _WEEKDAY.sub("", cell.lower().lstrip("'"))
    if (found := _TIME.search(text)) is None:
        return text, timedelta()
    hour = int(found["hour"]) % 12 + 12 * found["half"].startswith("p") if found["half"] else int(found["hour"])
    time = timedelta(hours=hour, minutes=int(found["minute"]), seconds=float(found["second"] or 0))
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    return text[: found.start()], time and (time + offset if found["sign"] == "-" else time - offset)


def _from_count(count: float) -> datetime:
    """A spreadsheet's days, which also serves for days that are only numbered, or Unix seconds or milliseconds."""
    if count < 1e6:
        return _SPREADSHEET_ZERO + timedelta(seconds=round(count * 86_400))
    return _UNIX_ZERO + timedelta(seconds=count if count < 1e10 else count / 1000)
