"""Finding runs at any depth and reading them. One bad run is set aside with its reason, and stops nothing."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.core.text import UnreadableError
from rlexp.run.folder import CONFIG, SUMMARY, read_summary
from rlexp.study.report import progress
from rlexp.study.report.settings import ALGO, ENV, STAGE, Settings, flat, learning_settings

_SWEEP, _SEARCH = "sweep.json", "search.json"
_INSIDE_A_RUN = {"checkpoints", "tensorboard", "videos", "wandb"}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast, where PyYAML was built with it


@dataclass(eq=False)
class Run:
    folder: Path
    config: Settings  # every key
    settings: Settings  # those that tell groups apart
    summary: Settings
    column_names: list[str] = field(default_factory=list)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    progress_fault: str | None = None

    @property
    def env(self) -> str:
        """A built-in task goes by its id alone."""
        module, _, name = str(self.config[ENV]).rpartition(":")
        return name if module.startswith("rlexp.") else str(self.config[ENV])

    @property
    def seed(self) -> object:
        return self.config.get("seed")

    @property
    def is_a_trial(self) -> bool:
        return str(self.settings.get(STAGE)).startswith("trial")


@dataclass(frozen=True)
class LeftOut:
    folder: Path
    state: Literal["failed", "unfinished", "pruned", "damaged", "never started", "missing", "duplicate", "no score"]
    reason: str
    run: Run | None = None  # if its settings are known, so that its group can own up to it


def read_runs(roots: Sequence[Path], columns: Collection[str]) -> tuple[list[Run], list[LeftOut]]:
    """The finished runs, and everything else that is or should have been a run."""
    finished: list[Run] = []
    left_out: list[LeftOut] = []
    for folder, files in _folders(roots, left_out):
        if _SWEEP in files:
            left_out += _jobs_without_a_run(folder)
        if _holds_a_run(folder, files):
            outcome = _read_run(folder, columns)
            if isinstance(outcome, Run):
                finished.append(outcome)
            else:
                left_out.append(outcome)
    return finished, left_out


def _folders(roots: Sequence[Path], left_out: list[LeftOut]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, however many roots or links lead to it."""

    def unreadable(error: OSError) -> None:
        left_out.append(LeftOut(Path(error.filename), "damaged", f"the folder cannot be read: {error.strerror}"))

    seen = set()
    for root in roots:
        for folder, children, files in os.walk(root, onerror=unreadable, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                children.clear()
                continue
            seen.add(real)
            skipped = _INSIDE_A_RUN if CONFIG in files else set()
            children[:] = sorted(name for name in children if name not in skipped and not name.startswith("."))
            yield Path(folder), files


def _holds_a_run(folder: Path, files: Collection[str]) -> bool:
    """Other tools write a config.yaml too, so one alone counts only if it begins as ours do."""
    if sum(name in files for name in (CONFIG, SUMMARY, progress.FILE_NAME)) > 1:
        return True
    try:
        return CONFIG in files and (folder / CONFIG).read_bytes().startswith(b"format: ")
    except OSError:
        return False


def _jobs_without_a_run(root: Path) -> list[LeftOut]:
    found = []
    try:
        for job in json.loads((root / _SWEEP).read_bytes())["jobs"]:
            folder = root / job["folder"]
            if folder.is_dir() and _holds_a_run(folder, os.listdir(folder)):
                continue
            if job["status"] == "failed":
                found.append(LeftOut(folder, "failed", f"before training: {job.get('error')}"))
            elif job["status"] == "finished":
                found.append(LeftOut(folder, "missing", f"{_SWEEP} says that it finished, but its files are gone"))
            else:
                found.append(LeftOut(folder, "never started", "`rlexp resume` on the sweep starts it"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        return [LeftOut(root / _SWEEP, "damaged", f"jobs that never started cannot be listed ({error!r})")]
    return found


def _read_run(folder: Path, columns: Collection[str]) -> Run | LeftOut:
    try:
        config = _read_config(folder / CONFIG)
    except ValueError as error:
        return LeftOut(folder, "damaged", f"{CONFIG} {error}")
    run = Run(folder, config, learning_settings(config) | _search_stage(folder), {})
    try:
        summary = read_summary(folder)
    except RequestError as error:
        return LeftOut(folder, "damaged", str(error), run)
    if summary is None or not is_number(summary["steps"]):
        return LeftOut(folder, "damaged", f"{SUMMARY} is missing or unreadable; `rlexp resume` writes it again", run)
    run.summary, at = flat(summary), f"at step {summary['steps']:,}"
    if summary["status"] == "failed":
        reason = str(summary.get("error"))
        return LeftOut(folder, "failed", reason if "at step" in reason else f"{at}: {reason}", run)
    if summary["status"] == "interrupted" and run.is_a_trial:
        return LeftOut(folder, "pruned", f"stopped by its search {at}", run)
    if str(summary.get("command")).startswith("rlexp import ") and not (folder / progress.FILE_NAME).exists():
        return LeftOut(folder, "no score", "an imported policy, not trained here; `rlexp eval` scores it")
    if summary["status"] != "finished":
        how = "still running, or killed; last saved" if summary["status"] == "running" else summary["status"]
        return LeftOut(folder, "unfinished", f"{how} {at}", run)
    try:
        _add_progress(run, columns)
    except UnreadableError as error:
        run.progress_fault = f"{progress.FILE_NAME} {error}"
    return run


def _read_config(path: Path) -> Settings:
    try:
        content: Any = yaml.load(path.read_bytes(), _LOADER)
        config = flat(content) if isinstance(content, dict) else {}
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("is not valid YAML" + (f" on line {mark.line + 1}" if mark else "")) from error
    if not {ALGO, ENV, "seed"} <= set(config):
        raise ValueError("is cut short, or is not one that rlexp saved")
    return config


def _search_stage(folder: Path) -> Settings:
    """A trial's score is flattered by having been picked, so it is never pooled with the same settings' fresh seeds."""
    settings = folder.resolve().parent
    stage = settings.parent
    if stage.name not in ("trials", "confirmation") or not (stage.parent / _SEARCH).exists():
        return {}
    number = settings.name.removeprefix("trial-")
    if not number.isdecimal():
        return {STAGE: settings.name}
    return {STAGE: f"{'trial' if stage.name == 'trials' else 'winner'}-{int(number)}"}


def _add_progress(run: Run, wanted: Collection[str]) -> None:
    prefix = run.config.get("eval.prefix", "eval")
    own_names = {f"{prefix}{name[4:]}" if name.startswith("eval/") else name: name for name in wanted}
    names, columns = progress.read_progress(run.folder / progress.FILE_NAME, own_names)
    steps = columns[progress.STEPS]
    if (last := steps[-1] if len(steps) else 0) != run.summary["steps"]:
        raise UnreadableError(
            f"ends at step {last:,.0f} and the run at {run.summary['steps']:,}; restore it from a copy"
        )
    run.column_names = names
    run.columns = {own_names.get(name, name): values for name, values in columns.items()}
