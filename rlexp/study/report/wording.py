"""Numbers, values and lists as the report writes them."""

import math
from collections.abc import Iterable

from rlexp.study.statistics import Estimate


def printable(text: object) -> str:
    """One line, with nothing in it that a terminal would act on or an encoder refuse."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in str(text))


def number(value: float, beside: Iterable[float] = ()) -> str:
    """With as many decimals as the largest of the numbers `beside` it gets."""
    if not math.isfinite(value):
        return ""
    size = max(abs(other) for other in (value, *beside) if math.isfinite(other))
    if size >= 1e12 or 0 < size < 1e-3:
        return f"{value:.3g}"
    decimals = 0 if size >= 1000 else 1 if size >= 10 else 2 - math.floor(math.log10(size)) if size else 3
    return f"{value:,.{decimals}f}"


def interval(estimate: Estimate, probability: bool = False) -> str:
    if math.isnan(estimate.low):
        return ""
    ends = estimate.low, estimate.high
    low, high = (f"{end:.2f}" if probability else number(end, ends) for end in ends)
    return f"[{low}, {high}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
