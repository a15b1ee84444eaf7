"""Annotations that say what a setting may be.

The config layer reads them from a constructor's signature and checks each key before anything is built.
A check takes the value as typed and returns it converted, or raises `ValueError` with what was expected.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any

Check = Callable[[Any], Any]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def whole(least: float = -math.inf) -> Check:
    """A whole number. `1e6` arrives as a float and counts as one."""

    def check(value: Any) -> int:
        if not is_number(value) or value != int(value) or value < least:
            raise ValueError("a whole number" + (f" of at least {least}" if least > -math.inf else ""))
        return int(value)

    return check


def number(least: float = -math.inf, most: float = math.inf, *, above: float = -math.inf) -> Check:
    limits = {"above": above, "at least": least, "at most": most}
    wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))

    def check(value: Any) -> float:
        if not is_number(value) or not least <= value <= most or value <= above:
            raise ValueError(f"a number that is {wanted}" if wanted else "a finite number")
        return float(value)

    return check


def tag(value: Any) -> str:
    """wandb takes none that is longer."""
    if not isinstance(value, str | int | float) or not 1 <= len(str(value)) <= 64:
        raise ValueError("a text of 1 to 64 characters")
    return str(value)


Count = Annotated[int, whole(0)]
PositiveCount = Annotated[int, whole(1)]
Positive = Annotated[float, number(above=0)]
NonNegative = Annotated[float, number(0)]
Fraction = Annotated[float, number(0, 1)]
PositiveFraction = Annotated[float, number(most=1, above=0)]


class KeyGroup:
    """A dataclass of related settings that users type as plain keys, beside those of its owner.

    A constructor that takes an `Architecture` is configured with `algo.net_arch`, not
    `algo.architecture.net_arch`.
    """
