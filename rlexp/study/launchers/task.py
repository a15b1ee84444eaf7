"""One job, as any launcher runs it. A job reports through the files in its folder."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlexp.core.errors import Interrupted, RlexpError

OUTPUT, ERROR = "output.log", "error.txt"


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    folder: Path  # absolute
    working_folder: Path
    steps: int  # for showing progress
    work: Callable[[], object]  # starts the run, or continues it if it has begun; it must be picklable
    overrides: Sequence[str] = ()  # those that `work` applies
    names_gpu: bool = False  # its `device` is `cuda` or `cuda:N`

    def execute(self, environment: Mapping[str, str] | None = None) -> int:
        """Do the work in this process, which it takes over, and return the exit code that `rlexp` would."""
        os.chdir(self.working_folder)
        os.environ.update(environment or {})
        os.environ.pop("WANDB_RUN_ID", None)  # every job would take it, and wandb would merge them into one run
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / OUTPUT).open("ab") as output:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            for descriptor in (1, 2):
                os.dup2(output.fileno(), descriptor)
        try:
            self.work()
        except KeyboardInterrupt as interrupt:
            return interrupt.exit_code if isinstance(interrupt, Interrupted) else 128 + signal.SIGINT
        except BaseException as error:  # SystemExit too: a job that calls sys.exit has not finished
            self.note_error(str(error) if isinstance(error, RlexpError) else traceback.format_exc())
            return error.exit_code if isinstance(error, RlexpError) else 1
        finally:
            sys.stdout.flush()
        return 0

    def note_error(self, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / ERROR).write_text(text.rstrip() + "\n", encoding="utf-8", errors="backslashreplace")


Ended = tuple[Task, int | str]
"""A task with its exit code, or with what the launcher knows of a process that gave none."""


class Launcher:
    """Subclass it for another scheduler, and give it a file in `conf/hydra/launcher/`."""

    slots: int
    """How many tasks it should be given at once."""

    parallelism = 0
    """How many of those really run at once, if fewer: the rest are queued by the scheduler."""

    outlives_the_session = False
    """Whether its jobs go on after a hang-up."""

    def open(self, root: Path, jobs: int) -> None:
        """Connect, or refuse. `root` does not exist yet, and `jobs` is the key of that name."""

    def take_up(self, tasks: Sequence[Task]) -> list[Task]:
        """Those of the tasks that an earlier session started and that have not ended. `wait` then reports them."""
        return []

    def start(self, tasks: Sequence[Task]) -> None:
        raise NotImplementedError

    def wait(self, seconds: float) -> list[Ended]:
        """The tasks that have ended, waiting this long at most for the first."""
        raise NotImplementedError

    def stop(self, task: Task) -> None:
        """Ask it to save and end. `wait` still reports it."""
        raise NotImplementedError

    def close(self) -> None:
        """Called however the sweep ends."""
