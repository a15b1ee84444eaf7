"""The metrics that an environment or wrapper records itself, as `info["metrics"] = {name: value}` in `step`."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlexp.core.state import Saved, Stateful

log = logging.getLogger(__name__)

METRICS = "metrics"
_DEFAULT_GROUP = "environment/"


class EnvMetrics(Stateful):
    """Each number's mean since it was last taken, and each text's latest value."""

    saved = Saved(sums="_sums", counts="_counts", texts="_texts")

    def __init__(self, warn: bool = True) -> None:
        self._sums: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._texts: dict[str, str] = {}
        self._warn = warn

    def add(self, reported: Any) -> None:
        """Some environments have a `metrics` of their own in their info, so what does not fit is passed over."""
        if not isinstance(reported, Mapping):
            self._pass_over(f'info["{METRICS}"] is a {type(reported).__name__}')
            return
        for key, value in reported.items():
            name = str(key) if "/" in str(key) else f"{_DEFAULT_GROUP}{key}"
            if isinstance(value, str):
                self._texts[name] = str(value)
            elif (number := _finite(value)) is None:
                self._pass_over(f'info["{METRICS}"] has {key}={value!r:.40}')
            else:
                self._sums[name] = self._sums.get(name, 0.0) + number
                self._counts[name] = self._counts.get(name, 0) + 1

    def _pass_over(self, what: str) -> None:
        if self._warn:
            self._warn = False
            log.warning(f"The environment's {what}. Only a dictionary's finite numbers and texts are logged.")

    def take(self) -> dict[str, float | str]:
        taken: dict[str, float | str] = {**self._texts, **self._means()}
        self._sums, self._counts, self._texts = {}, {}, {}
        return taken

    def for_evaluation(self) -> dict[str, float]:
        """The numbers, named to go under `eval/`: `debug/body_x` becomes `body_x`."""
        return {name.removeprefix(_DEFAULT_GROUP).removeprefix("debug/"): mean for name, mean in self._means().items()}

    def _means(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._sums.items()}


def _finite(value: Any) -> float | None:
    try:
        number = float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None
    return number if math.isfinite(number) else None
