"""Schedules: functions of the fraction of training that is left, which falls from 1 to 0."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from rlexp.core.checks import Check, is_number

Schedule = Callable[[float], float]


@dataclass(frozen=True)
class Constant:
    value: float

    def __call__(self, remaining: float) -> float:
        return self.value


@dataclass(frozen=True)
class _Ramp:
    """From `start` to `end` over the first `fraction` of training."""

    start: float
    end: float = 0.0
    fraction: float = 1.0

    def _elapsed(self, remaining: float) -> float:
        return (1.0 - remaining) / self.fraction if self.fraction > 0 else math.inf


class Linear(_Ramp):
    def __call__(self, remaining: float) -> float:
        elapsed = self._elapsed(remaining)
        return self.end if elapsed >= 1.0 else self.start + elapsed * (self.end - self.start)


class Cosine(_Ramp):
    def __call__(self, remaining: float) -> float:
        weight = 0.5 + 0.5 * math.cos(math.pi * min(self._elapsed(remaining), 1.0))
        return self.end + weight * (self.start - self.end)


class Exponential(_Ramp):
    """The gap to `end` shrinks by a factor of e over each `fraction` of training."""

    def __call__(self, remaining: float) -> float:
        return self.end + math.exp(-self._elapsed(remaining)) * (self.start - self.end)


RAMPS: dict[str, type[Linear | Cosine | Exponential]] = {"linear": Linear, "cosine": Cosine, "exponential": Exponential}


def schedule(most: float = math.inf) -> Check:
    """A constant, the RL Zoo's `lin_3e-4`, `{type, start, end, fraction}`, or any callable."""
    expected = (
        f"a number {'of at least 0' if math.isinf(most) else f'from 0 to {most:g}'}, or a schedule such as "
        f"lin_3e-4 or {{type:linear,start:3e-4,end:0,fraction:1}} (types: {', '.join(RAMPS)})"
    )

    def level(value: Any, most: float = most) -> float:
        if not is_number(value) or not 0 <= value <= most:
            raise ValueError(expected)
        return float(value)

    def check(value: Any) -> Schedule:
        if callable(value):
            return value
        try:
            if isinstance(value, str) and value.startswith("lin_"):
                return Linear(level(float(value.removeprefix("lin_"))))
            if isinstance(value, Mapping):
                fields = dict(value)
                ramp = RAMPS[fields.pop("type", "linear")]
                fraction = level(fields.pop("fraction", 1.0), math.inf)
                return ramp(fraction=fraction, **{name: level(field) for name, field in fields.items()})
        except (KeyError, TypeError, ValueError):
            raise ValueError(expected) from None
        return Constant(level(value))

    return check


Rate = Annotated[Schedule, schedule()]
FractionRate = Annotated[Schedule, schedule(most=1.0)]
