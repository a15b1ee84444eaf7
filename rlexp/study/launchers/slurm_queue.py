"""What Slurm's queue says of a sweep's jobs, including those that an earlier session submitted.

submitit asks `sacct`, which needs an accounting database and falls up to ten minutes behind. `squeue` does neither.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from rlexp.core.errors import RequestError
from rlexp.core.files import write_json
from rlexp.study.launchers.task import Task

FOLDER = ".submitit"
COMPLETED, FORGOTTEN = "COMPLETED", "FORGOTTEN"
_ENDED = {COMPLETED, FORGOTTEN, "BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"}
_ENDED |= {"PREEMPTED", "TIMEOUT"}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0  # seconds between calls, since every user shares the controller


def job_states(*selection: str) -> dict[str, str]:
    """By job id. Raises `OSError` if Slurm does not answer."""
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", "--format=%i %T", *selection]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    answer = subprocess.run(command, capture_output=True, text=True, env=unfiltered, start_new_session=True)
    if answer.returncode:
        raise OSError(answer.stderr.strip())
    return {words[0]: words[1] for line in answer.stdout.splitlines() if len(words := line.split()) == 2}


def _key(task: Task) -> str:
    return str(task.folder.resolve())


class SlurmQueue:
    def __init__(self, root: Path) -> None:
        self._file = root.absolute() / FOLDER / "jobs.json"
        self._states: dict[str, str] = {}
        self.expect_changes()
        try:
            submitted = dict(json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):
            submitted = {}
        # By the run's real folder, so that a copy of a sweep does not take the original's jobs for its own.
        self._submitted = {folder: job for folder, job in submitted.items() if root.resolve() in Path(folder).parents}

    def note(self, ids: Mapping[Task, str]) -> None:
        self._submitted |= {_key(task): {"id": id_, "overrides": task.overrides} for task, id_ in ids.items()}
        write_json(self._file, self._submitted)

    def unfinished(self, tasks: Iterable[Task]) -> dict[Task, str]:
        """The ids of the jobs that are queued or running for these tasks already."""
        folders = {_key(task): task for task in tasks}
        return {folders[folder]: id_ for folder, id_ in self._unfinished(folders).items()}

    def _unfinished(self, folders: Iterable[str]) -> dict[str, str]:
        ids = {folder: self._submitted[folder]["id"] for folder in folders if folder in self._submitted}
        ids = {folder: id_ for folder, id_ in ids.items() if not any((self._file.parent / id_).glob("*_result.pkl"))}
        try:
            states = job_states("--me") if ids and shutil.which("squeue") else {}
        except OSError as error:
            raise RequestError(f"Slurm cannot say whether the earlier jobs have ended: {error} Try again.") from error
        return {folder: id_ for folder, id_ in ids.items() if states.get(id_, FORGOTTEN) not in _ENDED}

    def refuse_a_second_job(self, tasks: Iterable[Task], can_follow: bool) -> None:
        """A job that is in the queue can stand for a task only if the task asks for nothing new."""
        asked = {_key(task): list(task.overrides) for task in tasks}
        changed = []
        for folder, job in self._submitted.items():
            overrides = asked.get(folder, [])
            if not can_follow or job["overrides"][: len(overrides)] != overrides:
                changed.append(folder)
        if clashing := self._unfinished(changed).values():
            arrays = " ".join(dict.fromkeys(id_.partition("_")[0] for id_ in clashing))
            raise RequestError(
                f"Slurm still has {len(clashing)} of these runs, so their settings and launcher cannot change. "
                f"`rlexp resume` with no keys follows them to their end, and `scancel {arrays}` saves and stops them."
            )

    def expect_changes(self) -> None:
        """Ask again at once, and then ever more rarely."""
        self._changed_at = self._next_call = time.monotonic()

    def refresh(self) -> None:
        if time.monotonic() < self._next_call:
            return
        try:
            states = job_states("--me")
            self._states = dict.fromkeys(self._states, FORGOTTEN) | states
        except OSError:  # a busy controller says nothing about the jobs
            pass
        now = time.monotonic()
        self._next_call = now + min(max(_SHORTEST_PAUSE, (now - self._changed_at) / 4), _LONGEST_PAUSE)

    def final_state(self, id_: str, cancelled: bool) -> str | None:
        """None while the job lives. One that was never listed may be on another cluster."""
        state = self._states.get(id_, FORGOTTEN if cancelled else None)
        return state if state in _ENDED else None
