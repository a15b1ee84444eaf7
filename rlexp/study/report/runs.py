"""Finding runs at any depth and reading them. One bad run is set aside with its reason, and stops nothing."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.core.text import UnreadableError
from rlexp.run.folder import CONFIG, SEARCH, SUMMARY, SWEEP, holds_a_run, read_summary
from rlexp.study import evaluations
from rlexp.study.code_watch import hashes_in
from rlexp.study.finding import walk
from rlexp.study.report import progress
from rlexp.study.report.evaluated import read_evaluated
from rlexp.study.report.other_tools import published
from rlexp.study.report.other_tools.folders import read_folders
from rlexp.study.report.records import STEPS, LeftOut, Run, logged_in
from rlexp.study.report.settings import ALGO, ENV, Settings, flat, learning_settings, search_stage
from rlexp.study.report.tasks import spellings, task_of, typed_env, without_the_task
from rlexp.study.saved_settings import LOADER

_NOTHING_KNOWN = (
    "holds no run of rlexp's, no monitor.csv, evaluations.npz, progress.csv or TensorBoard events, "
    "and no CSV with the columns step and return"
)

Folders = dict[Path, tuple[Path, list[str]]]
"""The root under which each was found, and the names of its files."""


def read_runs(roots: Sequence[Path], columns: Collection[str]) -> tuple[list[Run], list[LeftOut]]:
    """The finished runs, and everything else that is or should have been a run. A root may be a file of curves."""
    found: list[Run | LeftOut] = []
    others: Folders = {}
    claimed: set[Path] = set()  # runs and sweeps
    ours: set[Path] = set()  # runs, and all that is inside them

    def unreadable(error: OSError) -> None:
        found.append(LeftOut(Path(error.filename), "damaged", f"the folder cannot be read: {error.strerror}"))

    for root, folder, files in walk([root for root in roots if root.is_dir()], unreadable=unreadable):
        if SWEEP in files:
            found += _jobs_without_a_run(folder)
        if holds_a_run(folder, files):
            found.append(_read_run(folder, columns))
            ours.add(folder)
        elif evaluations.FILE_NAME in files and (evaluated := read_evaluated(folder)):
            found.append(evaluated)
        elif folder.parent in ours and folder != root:
            ours.add(folder)
        else:
            others[folder] = root, files
        claimed |= {folder} if SEARCH in files else set()
    own_runs = [run for each in found if (run := each if isinstance(each, Run) else each.run)]
    envs = {name for run in own_runs for name in (*spellings(str(run.env_id)), typed_env(run)) if name}
    logs = {folder: entry for folder, entry in others.items() if "wandb" not in folder.relative_to(entry[0]).parts}
    found += read_folders(logs, columns, envs)  # wandb keeps copies of TensorBoard's files
    found += _published([root for root in roots if not root.is_dir()], logs, {each.folder for each in found})
    found += _barren(others, claimed | {each.folder for each in found})
    return [each for each in found if isinstance(each, Run)], [each for each in found if isinstance(each, LeftOut)]


def _published(named: list[Path], folders: Folders, runs: set[Path]) -> Iterator[Run | LeftOut]:
    """A fault in a file that the user named stops the report, since they asked for that very file."""
    tables = [
        folder / name
        for folder, (_, files) in folders.items()
        for name in sorted(files)
        if name.lower().endswith(published.SUFFIXES) and runs.isdisjoint([folder, *folder.parents])
    ]
    paths: dict[Path, Path] = {}
    for path in (*named, *filter(published.looks_like_curves, tables)):
        paths.setdefault(path.resolve(), path)
    for path in paths.values():
        try:
            yield from published.read_published(path)
        except (UnreadableError, OSError) as error:
            fault = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
            if path in named:
                raise RequestError(f"{path} {fault}.") from error
            yield LeftOut(path, "damaged", fault)


def _barren(folders: Folders, yields: set[Path]) -> Iterator[LeftOut]:
    """The topmost folders that gave nothing, except those inside a run and those that a report wrote."""
    fruitful = {parent for path in yields for parent in (path, *path.parents)}
    for folder, (root, files) in folders.items():
        if folder in fruitful or (folder != root and (folder.parent not in fruitful or yields & set(folder.parents))):
            continue
        beside = folder.with_name(f".{folder.name.removesuffix('_figures')}.digests.json") if folder.name else folder
        is_a_report = beside.is_file() or any(name.endswith(".digests.json") for name in files)
        if folder == root or not is_a_report:
            yield LeftOut(folder, "unrecognised", _NOTHING_KNOWN)


def _jobs_without_a_run(root: Path) -> list[LeftOut]:
    found = []
    try:
        for job in json.loads((root / SWEEP).read_bytes())["jobs"]:
            folder = root / job["folder"]
            if folder.is_dir() and holds_a_run(folder, os.listdir(folder)):
                continue
            if job["status"] == "failed":
                found.append(LeftOut(folder, "failed", f"before training: {job.get('error')}"))
            elif job["status"] == "finished":
                found.append(LeftOut(folder, "missing", f"{SWEEP} says that it finished, but its files are gone"))
            else:
                found.append(LeftOut(folder, "never started", "`rlexp resume` on the sweep starts it"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        return [LeftOut(root / SWEEP, "damaged", f"jobs that never started cannot be listed ({error!r})")]
    return found


def _read_run(folder: Path, columns: Collection[str]) -> Run | LeftOut:
    try:
        config, task = _read_config(folder / CONFIG)
    except ValueError as error:
        return LeftOut(folder, "damaged", f"{CONFIG} {error}")
    run = Run(
        folder, config, without_the_task(learning_settings(config), config, task) | search_stage(folder), {}, task
    )
    run.code = hashes_in(folder)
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


def _read_config(path: Path) -> tuple[Settings, Settings]:
    """Every key, and those of its task."""
    try:
        content: Any = yaml.load(path.read_bytes(), LOADER)
        config = flat(content) if isinstance(content, dict) else {}
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("is not valid YAML" + (f" on line {mark.line + 1}" if mark else "")) from error
    if not {ALGO, ENV, "seed"} <= set(config):
        raise ValueError("is cut short, or is not one that rlexp saved")
    return config, task_of(content)


def _add_progress(run: Run, wanted: Collection[str]) -> None:
    prefix = run.config.get("eval.prefix", "eval")
    own_names = {f"{prefix}{name[4:]}" if name.startswith("eval/") else name for name in wanted}
    columns = progress.read_progress(run.folder / progress.FILE_NAME, own_names)[1]
    if (last := columns[STEPS][-1] if len(columns[STEPS]) else 0) != run.summary["steps"]:
        raise UnreadableError(
            f"ends at step {last:,.0f} and the run at {run.summary['steps']:,}; restore it from a copy"
        )
    for name, logged in logged_in(columns, own_names).items():
        run.logged[f"eval{name.removeprefix(prefix)}" if name.startswith(f"{prefix}/") else name] = logged
        run.logged |= {name: logged} if name in wanted else {}
