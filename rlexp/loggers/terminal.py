"""A live progress bar on a terminal or in a notebook, and plain lines anywhere else."""

import contextlib
import logging
import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from rlexp.core.live import in_a_notebook
from rlexp.loggers.logger import STEPS, Output, Row, RunInfo
from rlexp.loggers.notebook import NotebookBar

_SECONDS_BETWEEN_LINES = 5.0


class Terminal(Output, logging.Handler):
    """Also shows the run's messages. `verbose` is 0 for warnings alone, 1 for progress, 2 for every metric."""

    name = "stdout"

    def __init__(self, total_steps: int, verbose: int) -> None:
        logging.Handler.__init__(self, logging.INFO if verbose else logging.WARNING)
        self._total, self._verbose = total_steps, verbose
        self._bar: Any = None
        self._cell_bar: NotebookBar | None = None
        self._last_line = time.monotonic()
        self._latest_eval: list[str] = []
        self.stage: tuple[str, int, int] | None = None  # on a data set: a name, the updates done and their total

    def open(self, run: RunInfo) -> None:
        self.start_bar()

    def start_bar(self) -> None:
        if self._verbose and in_a_notebook():
            self._cell_bar = NotebookBar(self._total)
        elif self._verbose and sys.stdout.isatty():
            from rich import console, progress

            screen = console.Console()
            if not screen.is_interactive:  # TERM=dumb
                return
            self._bar = progress.Progress(
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.description}", markup=False),
                auto_refresh=False,  # a drawing thread would fight the loop for the interpreter
                transient=True,
                console=screen,
                redirect_stderr=sys.stderr.isatty(),
            )
            self._task = self._bar.add_task("", total=self._total)
            self._bar.start()
            screen.show_cursor(True)  # or a killed run would leave the terminal without one

    def show_progress(self, steps: int, speed: float, latest_return: float | None) -> None:
        if self._bar or self._cell_bar:
            parts = [_time_left(self._total - steps, speed), f"{speed:,.0f} steps/s"]
            parts += [] if latest_return is None else [f"return {latest_return:,.1f}"]
            self.show_activity(steps, "  ".join(parts + self._latest_eval))

    def show_stage(self, speed: float) -> None:
        if self.stage is not None:
            parts = [_time_left(self.stage[2] - self.stage[1], speed), f"{speed:,.0f} updates/s"]
            self.show_activity(0, "  ".join(parts + self._latest_eval))

    def show_activity(self, steps: int, text: str) -> None:
        name, done, total = self._position(steps)
        line = f"{name} {done:,}/{total:,}  {text}".removeprefix("step ")
        if self._cell_bar is not None:
            self._cell_bar.show(done, total, line)
        if self._bar is not None:
            with contextlib.suppress(OSError):
                self._bar.update(self._task, completed=done, total=total, description=line, refresh=True)

    def _position(self, steps: int) -> tuple[str, int, int]:
        return self.stage if self.stage is not None and not steps else ("step", steps, self._total)

    def write(self, row: Row, x: int) -> None:
        groups = [key.removesuffix("/mean_reward") for key in row if key.endswith("/mean_reward")]
        evaluated = [name for name in groups if f"{name}/std_reward" in row]
        scores = [f"{name} {row[f'{name}/mean_reward']:,.1f} ± {row[f'{name}/std_reward']:,.1f}" for name in evaluated]
        self._latest_eval = [score.partition(" ±")[0] for score in scores[:1]] or self._latest_eval
        if self._verbose > 1:
            self._print("  ".join(f"{key} {_short(value)}" for key, value in sorted(row.items())))
        elif self._verbose and (scores or (not (self._bar or self._cell_bar) and self._has_been_silent())):
            name, done, total = self._position(int(row[STEPS]))
            parts = [f"{name} {done:>{len(f'{total:,}')},}/{total:,}"]
            parts += [f"{row['time/fps']:,.0f} steps/s"] if "time/fps" in row else []
            parts += [f"return {row['rollout/ep_rew_mean']:,.1f}"] if "rollout/ep_rew_mean" in row else []
            self._print("  ".join(parts + scores))

    def _has_been_silent(self) -> bool:
        return time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        self._print(f"Warning: {record.getMessage()}" if warning else record.getMessage(), warning)

    def _print(self, line: str, warning: bool = False) -> None:
        self._last_line = time.monotonic()
        with contextlib.suppress(OSError):  # the reader of a pipe may be gone, which is no reason to stop
            if self._bar is not None and (not warning or sys.stderr.isatty()):
                self._bar.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
            else:
                stream = sys.stderr if warning else sys.stdout
                encoding = stream.encoding or "utf-8"
                print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)

    def close(self, summary: Mapping[str, Any] | None = None, exit_code: int = 0) -> None:
        if self._cell_bar is not None:
            self._cell_bar.close()
            self._cell_bar = None
        if self._bar is not None:
            bar, self._bar = self._bar, None
            bar.stop()


def _time_left(count: int, speed: float) -> str:
    return f"{timedelta(seconds=round(min(max(count, 0) / max(speed, 1e-9), 1e9)))} left"


def _short(value: float | str) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
