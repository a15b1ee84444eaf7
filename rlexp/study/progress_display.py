"""The progress of many runs: live bars on a terminal, and plain lines anywhere else."""

import contextlib
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlexp.study.launchers.task import Task

_SECONDS_BETWEEN_LINES = 30.0
_MOST_BARS = 12


class ProgressDisplay:
    """Counts in `unit`s, each of which is `runs_each` runs. The caller moves `done` on."""

    def __init__(self, total: int, unit: str, runs_each: int = 1) -> None:
        self.total, self.done, self._unit, self._runs_each = total, 0, unit, runs_each
        self._bars: Any = None
        self._rows: dict[Task, Any] = {}
        self._last_line = time.monotonic()

    def open(self) -> None:
        if sys.stdout.isatty():
            from rich import progress

            label = progress.TextColumn("{task.description}", markup=False)
            columns = (progress.BarColumn(20), progress.TaskProgressColumn(), progress.TimeRemainingColumn(), label)
            self._bars = progress.Progress(*columns, auto_refresh=False, transient=True, speed_estimate_period=600)
            self._overall = self._bars.add_task("", total=self.total)
            self._bars.start()
            self._bars.console.show_cursor(True)

    def show(self, running: Sequence[Task]) -> None:
        if self._bars is None and time.monotonic() - self._last_line < _SECONDS_BETWEEN_LINES:
            return
        shares = {task: min(1.0, steps_taken(task.folder) / max(1, task.steps)) for task in running}
        completed = min(self.total, self.done + sum(shares.values()) / self._runs_each)
        text = f"{self.done} of {self.total} {self._unit} done, {len(running)} launched"
        if self._bars is None:
            self.say(f"{text}: {completed / max(1, self.total):.0%} in all")
            return
        for task in set(self._rows) - set(running):
            self._bars.remove_task(self._rows.pop(task))
        for task, share in shares.items():
            if task not in self._rows and share and len(self._rows) < _MOST_BARS:
                self._rows[task] = self._bars.add_task(f"  {task.name}", total=1)
            if task in self._rows:
                self._bars.update(self._rows[task], completed=share)
        with contextlib.suppress(OSError):
            self._bars.update(self._overall, completed=completed, description=text, refresh=True)

    def say(self, text: str, error: bool = False) -> None:
        self._last_line = time.monotonic()
        with contextlib.suppress(OSError):  # a closed pipe or terminal is no reason to stop the jobs
            if self._bars is None:
                print(text, file=sys.stderr if error else sys.stdout, flush=True)
            else:
                self._bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def close(self) -> None:
        if self._bars is not None:
            bars, self._bars = self._bars, None
            with contextlib.suppress(OSError):
                bars.stop()


def steps_taken(folder: Path) -> int:
    """From the first cell of the last whole row of `progress.csv`."""
    try:
        with (folder / "progress.csv").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
            return int(file.read().split(b"\n")[-2].partition(b",")[0])
    except (OSError, ValueError, IndexError):
        return 0
