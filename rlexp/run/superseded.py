"""Keeping a run's policies and logs when a resume starts from an earlier point than they had reached."""

import csv
import itertools
import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError
from rlexp.loggers import csv_file
from rlexp.loggers.logger import OFFLINE_UPDATES, STEPS
from rlexp.run import code, monitor
from rlexp.run import folder as files
from rlexp.run.policy_file import PolicyFile
from rlexp.run.run import Run

log = logging.getLogger(__name__)

_KEPT = {name: name for name in (files.FINAL_POLICY, files.BEST_POLICY, csv_file.FILE_NAME, monitor.FILE_NAME)}
_KEPT[code.FILE_NAME] = code.FILE_NAME
_KEPT[files.SUMMARY] = "old-summary.json"  # under its own name, a report would take the folder for another run


def final_policy_steps(folder: Path) -> int:
    """0 if there is no policy that can be read."""
    with suppress(RequestError):
        return int(PolicyFile.read(folder / files.FINAL_POLICY).about.get("steps", 0))
    return 0


def keep_what_is_further_on(run: Run, earlier: dict[str, Any] | None) -> None:
    """`run` has loaded its checkpoint, if it has one, and has written nothing. `earlier` is the summary it found."""
    start, finished_at = (run.progress.steps, run.progress.offline_updates), final_policy_steps(run.folder)
    reached = max(_last_row(run.folder), (finished_at, 0), (earlier["steps"] if earlier else 0, 0))
    if reached <= start or (finished_at <= start[0] and _repeats_its_rows(run, earlier, reached[0])):
        return
    names = (f"step-{reached[0]:010d}{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    kept = next(path for name in names if not (run.folder / (path := Path("superseded", name))).exists())
    try:
        (run.folder / kept).mkdir(parents=True)
        for name, copy in _KEPT.items():
            with suppress(FileNotFoundError):
                shutil.copy2(run.folder / name, run.folder / kept / copy)
    except OSError as error:
        shutil.rmtree(run.folder / kept, ignore_errors=True)
        raise RequestError(
            f"Cannot keep the files that a resume would replace in {run.named / kept}: {error.strerror}. "
            "Nothing was changed. Make room, then resume again."
        ) from error
    if finished_at > start[0]:  # or it would pass for the result of the run that goes on here
        (run.folder / files.FINAL_POLICY).unlink()
    goes_on = f"its newest checkpoint is from {_place(start)}" if any(start) else "it must start again"
    log.warning(
        f"{run.named} had reached {_place(reached)}, but {goes_on}. "
        f"Its policies and logs as they were are kept in {run.named / kept}."
    )


def _repeats_its_rows(run: Run, earlier: dict[str, Any] | None, last_step: int) -> bool:
    """After a kill, the summary still describes the last checkpoint that was saved."""
    return (
        earlier is not None
        and earlier["status"] == "running"
        and earlier["steps"] <= run.progress.steps
        and earlier.get("updates", 0) <= run.trainer.facts()["updates"]
        and last_step < run.plan.settings.limits.steps + run.plan.env.n_envs
    )


def _last_row(folder: Path) -> tuple[int, int]:
    """Its steps, and its updates on a data set."""
    last = (0, 0)
    with suppress(OSError, csv.Error):
        for row in csv_file.read_rows(folder / csv_file.FILE_NAME):
            with suppress(ValueError):  # a kill may have cut the line short
                last = max(last, (int(row.get(STEPS) or 0), int(row.get(OFFLINE_UPDATES) or 0)))
    return last


def _place(counters: tuple[int, int]) -> str:
    steps, offline_updates = counters
    return f"step {steps:,}" if steps else f"update {offline_updates:,}"
