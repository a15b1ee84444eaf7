"""Numbers, values and lists as the report writes them."""

import math
from collections.abc import Iterable

from rlexp.study.statistics import Estimate


def printable(text: object) -> str:
    """One line, with nothing in it that a terminal would act on or an encoder refuse."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in str(text))


def number(value: float) -> str:
    size = abs(value)
    if not math.isfinite(value):
        return ""
    if size >= 1e12 or 0 < size < 1e-3:
        return f"{value:.3g}"
    return f"{value:,.{0 if size >= 1000 else 1 if size >= 10 else 2 if size >= 0.1 or size == 0 else 4}f}"


def interval(estimate: Estimate, probability: bool = False) -> str:
    if math.isnan(estimate.low):
        return ""
    low, high = (f"{end:.2f}" if probability else number(end) for end in (estimate.low, estimate.high))
    return f"[{low}, {high}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(items: Iterable[object], most: int = 4, separator: str = ", ") -> str:
    texts = list(dict.fromkeys(map(str, items)))
    return separator.join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
