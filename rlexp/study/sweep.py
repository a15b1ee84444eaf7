"""Running a sweep's jobs, and `sweep.json`, which records them."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from rlexp.core.errors import RequestError
from rlexp.core.files import require_format, write_json
from rlexp.run.folder import CONFIG, SWEEP
from rlexp.study.dispatch import Dispatcher
from rlexp.study.launchers import Launcher, Task
from rlexp.study.progress_display import ProgressDisplay

FORMAT = 1


@dataclass
class Job:
    folder: str  # inside the sweep's root
    overrides: list[str]
    status: str = "waiting"  # or one of a run's statuses
    error: str | None = None
    test_return_mean: float | None = None


@dataclass
class Sweep:
    origin: dict[str, Any]  # the command, its folders and its launcher: what starting a job again needs
    jobs: list[Job]

    def write(self, root: Path) -> None:
        write_json(root / SWEEP, {"format": FORMAT, **self.origin, "jobs": [asdict(job) for job in self.jobs]})

    @classmethod
    def read(cls, root: Path) -> Self:
        path = root / SWEEP
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            require_format(path, content.pop("format"), FORMAT)
            jobs = [Job(**job) for job in content.pop("jobs")]
            return cls(content, jobs)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise RequestError(f"{path} is damaged ({error}). Resume its runs one by one, by their folders.") from error

    def run(self, root: Path, tasks: Mapping[str, Task], launcher: Launcher) -> list[Job]:
        """Run the jobs that have a task, by folder, and print the closing table."""
        jobs = {job.folder: job for job in self.jobs if job.folder in tasks}
        for job in jobs.values():
            job.status, job.error = "waiting", None
        self.write(root)
        display = ProgressDisplay(len(tasks), "runs")
        dispatcher = Dispatcher(launcher, root, display)
        try:
            with dispatcher:
                dispatcher.submit(tasks.values())
                while dispatcher.load:
                    # Recorded before they start, so that no job trains while the record says that it waits.
                    launching = [jobs[task.name] for task in [*dispatcher.running, *dispatcher.due]]
                    if news := [job for job in launching if job.status == "waiting"]:
                        for job in news:
                            job.status = "running"
                        self.write(root)
                    outcomes = dispatcher.step()
                    for task, status, error, score in outcomes:
                        job, display.done = jobs[task.name], display.done + 1
                        job.status, job.error, job.test_return_mean = status, error and _gist(error), score
                        detail = f": {error}" if error else "" if score is None else f", test return {score:,.1f}"
                        display.say(f"[{display.done}/{len(tasks)}] {job.folder} {status}{detail}", error=bool(error))
                    if outcomes:
                        self.write(root)
        finally:
            launched = {task.name for task in [*dispatcher.running, *dispatcher.left_running]}
            if unsettled := [job for name, job in jobs.items() if job.status == "running" and name not in launched]:
                for job in unsettled:  # the launcher refused it, or an error ended the sweep
                    job.status = "interrupted" if (root / job.folder / CONFIG).exists() else "waiting"
                with contextlib.suppress(OSError):
                    self.write(root)
            display.say(self.table(root))
        return list(jobs.values())

    def table(self, root: Path) -> str:
        width, lines = max(len(job.folder) for job in self.jobs), [f"\nSweep in {root}:"]
        for job in self.jobs:
            score = "" if job.test_return_mean is None else f"test return {job.test_return_mean:,.1f}"
            lines.append(f"  {job.folder:<{width}}  {job.status:<11}  {job.error or score}".rstrip())
        failed = sum(job.status == "failed" for job in self.jobs)
        return "\n".join(lines + [f"{failed} of {len(self.jobs)} runs failed. Each has its error.txt."] * bool(failed))


def _gist(error: str) -> str:
    """Of a traceback, the exception itself."""
    return error.splitlines()[-1] if error.startswith("Traceback") else " ".join(error.split())
