"""Holding metrics until a row is written, and handing the row to each output."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rlexp.core.state import Saved, Stateful

log = logging.getLogger(__name__)

Row = Mapping[str, float | str]
STEPS, EPISODES = "time/total_timesteps", "time/episodes"
OFFLINE_UPDATES = "time/offline_updates"
_BINS = 64


class Histogram(NamedTuple):
    counts: np.ndarray
    edges: np.ndarray  # one more than the counts
    total: float
    squares: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Of those that are finite."""
        values = values[np.isfinite(values)].astype(float)
        low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
        margin = 0.0 if low < high else abs(low) / 100 or 0.5  # NumPy's own would dwarf a lone small value
        counts, edges = np.histogram(values, _BINS, (low - margin, high + margin))
        return cls(counts, edges, float(values.sum()), float(np.square(values).sum()))


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    folder: Path
    config: dict[str, Any]  # resolved
    group: str  # what runs that differ only in their seed have in common
    x_axis: str  # STEPS or EPISODES
    resumed_after: int | None  # the x of the last row that still stands; None for a new run


class Output:
    """A destination for rows. Subclass it for your own, and give it a file in `conf/logger/`."""

    name = "output"  # by which `Logger.record` can exclude it

    def open(self, run: RunInfo) -> None:
        """Called once the run's folder exists."""

    def write(self, row: Row, x: int) -> None:
        raise NotImplementedError

    def histograms(self, histograms: Mapping[str, Histogram], x: int) -> None:
        """With `log.histograms`, before each row."""

    def video(self, key: str, path: Path, x: int) -> None:
        """An MP4 file was recorded."""

    def close(self, summary: Mapping[str, Any], exit_code: int) -> None:
        """Called however the run ends."""


class Logger(Stateful):
    """An output's failure is reported once and never stops training."""

    saved = Saved(held="_held", hidden="_hidden", last_x="last_x")

    def __init__(self, outputs: Iterable[Output], x_axis: str = STEPS) -> None:
        self._outputs, self.x_axis = list(outputs), x_axis
        self._opened: list[Output] = []
        self._held: dict[str, float | str] = {}
        self._hidden: dict[str, list[str]] = {}
        self._failed: set[int] = set()  # by identity, since users' outputs may share a name
        self.last_x = 0

    def record(self, key: str, value: Any, exclude: str | Iterable[str] = ()) -> None:
        """Hold a number or a text for the next row. `exclude` names outputs that should not get it."""
        self._held[key] = value if isinstance(value, str) or type(value) is int else float(value)
        self._hidden[key] = [exclude] if isinstance(exclude, str) else list(exclude)

    def dump(self, x: int) -> None:
        """Write all that is held, and forget it."""
        held, hidden, self._held, self._hidden, self.last_x = self._held, self._hidden, {}, {}, x
        self._each(lambda output: output.write({k: v for k, v in held.items() if output.name not in hidden[k]}, x))

    def open(self, run: RunInfo) -> None:
        """An output that cannot be opened gets nothing more."""
        for output in self._outputs:
            with self._guarded(output):
                output.open(run)
                self._opened.append(output)

    def histograms(self, arrays: Mapping[str, np.ndarray], x: int) -> None:
        histograms = {key: Histogram.of(values) for key, values in arrays.items()}
        self._each(lambda output: output.histograms(histograms, x))

    def video(self, key: str, path: Path, x: int) -> None:
        self._each(lambda output: output.video(key, path, x))

    def close(self, summary: Mapping[str, Any], exit_code: int) -> None:
        self._each(lambda output: output.close(summary, exit_code))

    def _each(self, action: Callable[[Output], None]) -> None:
        for output in self._opened:
            with self._guarded(output):
                action(output)

    @contextmanager
    def _guarded(self, output: Output) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if id(output) not in self._failed:
                self._failed.add(id(output))
                name = type(output).__name__ if output.name == Output.name else output.name
                log.warning(f"The {name} logger failed, and training goes on: {error}")
                log.debug("Its traceback:", exc_info=True)
