"""Feeding tasks to a launcher, saying what becomes of each, and stopping them all on a signal."""

import contextlib
import signal
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from rlexp.core.errors import Interrupted, RlexpError
from rlexp.core.files import write_json
from rlexp.run import folder as files
from rlexp.run.signals import StopSignals
from rlexp.run.summary import resume_command
from rlexp.study.code_watch import CodeWatch
from rlexp.study.launchers.task import ERROR, OUTPUT, Launcher, Task
from rlexp.study.progress_display import ProgressDisplay

_POLL_SECONDS = 0.25


class Outcome(NamedTuple):
    task: Task
    status: str  # finished, interrupted or failed
    error: str | None = None
    test_return_mean: float | None = None


class Dispatcher:
    def __init__(
        self,
        launcher: Launcher,
        root: Path,
        display: ProgressDisplay,
        read_summary: Callable[[Path], dict[str, Any] | None] = files.read_summary,
        to_continue: str | None = None,
    ) -> None:
        """The last two are for jobs that are not runs: how one says what became of it, and a command."""
        self._launcher, self._root, self.display = launcher, root, display
        self._read_summary, self._to_continue = read_summary, to_continue or resume_command(root)
        self._waiting: deque[Task] = deque()
        self.running: list[Task] = []
        self._stopped: set[Task] = set()
        self.left_running: list[Task] = []  # after a hang-up
        self._signals = StopSignals()
        self._warnings_seen: set[str] = set()
        self._code = CodeWatch(root)

    def __enter__(self) -> Self:
        self._signals.__enter__()
        self.display.open()
        return self

    @property
    def load(self) -> int:
        return len(self._waiting) + len(self.running)

    @property
    def stopping(self) -> bool:
        return bool(self._signals.received)

    @property
    def due(self) -> list[Task]:
        """The tasks that the next step starts, unless a signal comes first."""
        return [] if self.stopping else list(islice(self._waiting, max(0, self._launcher.slots - len(self.running))))

    def submit(self, tasks: Iterable[Task]) -> None:
        """Those that the launcher has from an earlier session count as running at once, so a signal reaches them."""
        tasks = list(tasks)
        self.running += (taken_up := self._launcher.take_up(tasks))
        self._waiting.extend(task for task in tasks if task not in taken_up)

    def stop(self, tasks: Iterable[Task]) -> None:
        """Those that run save and end, and those that wait never start."""
        for task in list(tasks):
            if task in self._waiting:
                self._waiting.remove(task)
            elif task in self.running and task not in self._stopped:
                self._stopped.add(task)
                self._launcher.stop(task)

    def step(self) -> list[Outcome]:
        """Start what can start, and wait a moment for something to end."""
        if self.stopping:
            self._wind_up()
        if starting := [self._waiting.popleft() for _ in self.due]:
            for task in starting:
                (task.folder / ERROR).unlink(missing_ok=True)
                self._code.expect(task.name)
            self._launcher.start(starting)
            self.running += starting
        outcomes = [self._judge(*ended) for ended in self._launcher.wait(_POLL_SECONDS)] if self.running else []
        for task in [*self.running, *(outcome.task for outcome in outcomes)]:
            for warning in self._code.warnings(task.name):
                self.display.say(f"Warning: {warning}", error=True)
        self.display.show(self.running)
        return outcomes

    def _wind_up(self) -> None:
        if self._launcher.outlives_the_session and self._signals.received == signal.SIGHUP:
            self.left_running += self.running
            self.running = []
        self.stop([*self._waiting, *self.running])

    def _judge(self, task: Task, ending: int | str) -> Outcome:
        self.running.remove(task)
        self._pass_on_warnings(task)
        summary = None
        with contextlib.suppress(RlexpError):
            summary = self._read_summary(task.folder)
        if (task.folder / ERROR).exists():
            return Outcome(task, "failed", (task.folder / ERROR).read_text(encoding="utf-8").rstrip())
        if summary and summary["status"] == "finished" and (ending == 0 or summary["steps"] >= task.steps):
            return Outcome(task, "finished", None, summary.get("test_return_mean"))
        if task in self._stopped or self.stopping or (summary and summary["status"] == "interrupted"):
            return Outcome(task, "interrupted")
        error = ending if isinstance(ending, str) else f"Its process ended with exit code {ending}."
        with contextlib.suppress(OSError):  # the process could not say so itself
            task.note_error(error)
            if summary:
                write_json(task.folder / files.SUMMARY, summary | {"status": "failed", "error": error})
        return Outcome(task, "failed", error)

    def _pass_on_warnings(self, task: Task) -> None:
        with contextlib.suppress(OSError), (task.folder / OUTPUT).open(encoding="utf-8", errors="replace") as output:
            for line in output:
                if line.startswith("Warning: ") and line not in self._warnings_seen:
                    self._warnings_seen.add(line)
                    self.display.say(f"{task.name}: {line.rstrip()}", error=True)

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        try:
            self._wind_up()
            while self.running and kind is not KeyboardInterrupt:
                self.step()
        finally:
            self.display.close()
            self._signals.__exit__()
        if self.stopping and kind is None:
            what = "The jobs go on. To follow them" if self.left_running else "Interrupted. To continue"
            raise Interrupted(self._signals.received, f"{what}: {self._to_continue}")
