"""`monitor.csv`: the means of the episodes that ended in each window of vector steps."""

import csv
import io
import logging
from collections.abc import Sequence
from pathlib import Path

from rlexp.core.files import write_text
from rlexp.core.state import Saved, Stateful
from rlexp.core.transitions import Episode

log = logging.getLogger(__name__)

FILE_NAME = "monitor.csv"


class Monitor(Stateful):
    """A row has `r` (return), `l` (length), `t` (seconds since training began) and the chosen info keys."""

    saved = Saved(steps="_steps", episodes="_episodes", sums="_sums", rows="_rows")

    def __init__(self, folder: Path, every: int, info_keys: Sequence[str]) -> None:
        self._path, self._every, self._keys = folder / FILE_NAME, every, list(info_keys)
        self._steps = self._episodes = self._rows = 0
        self._sums = [0.0] * (2 + len(self._keys))
        self._failed = False

    def open(self) -> None:
        """Write the header, and on a resume keep only the rows that came before the checkpoint."""
        try:
            old = self._path.read_text(encoding="utf-8-sig", errors="replace") if self._rows else ""
        except OSError:
            old = ""
        kept = old.splitlines(keepends=True)[1 : 1 + self._rows]
        self._rows = len(kept)
        write_text(self._path, _line(["r", "l", "t", *self._keys]) + "".join(kept))

    @property
    def steps_left(self) -> int:
        return self._every - self._steps

    def step(self, finished: list[Episode], seconds: float, count: int = 1) -> dict[str, float]:
        """Count vector steps, up to `steps_left`. If they close a window, return the chosen keys' means."""
        for episode in finished:
            values = (episode.reward, episode.length, *(episode.figures[key] for key in self._keys))
            self._sums = [total + value for total, value in zip(self._sums, values, strict=True)]
            self._episodes += 1
        self._steps += count
        if self._steps < self._every:
            return {}
        means = [total / self._episodes for total in self._sums] if self._episodes else []
        cells = [repr(mean) for mean in means] or [""] * len(self._sums)
        self._append([*cells[:2], f"{seconds:.6f}", *cells[2:]])
        self._steps, self._episodes, self._sums = 0, 0, [0.0] * len(self._sums)
        return dict(zip(self._keys, means[2:], strict=False))

    def _append(self, cells: list[str]) -> None:
        try:
            with self._path.open("a", encoding="utf-8", newline="") as file:
                file.write(_line(cells))
            self._rows += 1
        except OSError as error:
            if not self._failed:
                log.warning(f"Could not write {self._path}, and training goes on: {error}")
            self._failed = True


def _line(cells: list[str]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(cells)
    return text.getvalue()
