"""The values that a search may try."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from optuna import distributions


@dataclass(frozen=True)
class Dimension:
    """One key. `choices` are values as they would be typed; without them it is a range of numbers."""

    choices: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0
    log: bool = False
    whole: bool = False
    prefix: str = ""  # `lin_` keeps a rate on the schedule that it started with

    def distribution(self) -> distributions.BaseDistribution:
        if self.choices:
            return distributions.CategoricalDistribution(self.choices)
        if self.whole:
            return distributions.IntDistribution(int(self.low), int(self.high), log=self.log)
        return distributions.FloatDistribution(self.low, self.high, log=self.log)

    def typed(self, value: Any) -> str:
        """Four digits are kept, so that `best.yaml` is readable and holds exactly what was tried."""
        return str(value) if self.choices else str(int(value)) if self.whole else f"{self.prefix}{value:.4g}"

    def extremes(self) -> list[str]:
        return list(self.choices) or [self.typed(self.low), self.typed(self.high)]


def overrides(space: Mapping[str, Dimension], values: Mapping[str, Any]) -> list[str]:
    return [f"{key}={dimension.typed(values[key])}" for key, dimension in space.items()]


def small_grid(space: Mapping[str, Dimension], most: int) -> list[dict[str, str]]:
    """Every combination, if the space has only choices and they make at most this many."""
    if math.prod(len(dimension.choices) for dimension in space.values()) > most:
        return []
    combinations = itertools.product(*(dimension.choices for dimension in space.values()))
    return [dict(zip(space, values, strict=True)) for values in combinations]
