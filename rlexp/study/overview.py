"""Where each of many runs stands, from its files alone."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.run import folder as files
from rlexp.study.finding import find_runs, study_of
from rlexp.study.report.settings import ALGO, ENV, Settings, flat, is_of_the_experiment, typed_keys
from rlexp.study.saved_settings import read_settings

STATUSES = ("running", "waiting", "finished", "interrupted", "pruned", "failed", "dead", "unstarted", "damaged")

_STEPS, _UPDATES, _SECONDS = "time/total_timesteps", "time/offline_updates", "time/time_elapsed"
_TAIL = 32_768  # bytes of progress.csv, which by default reach back to the last evaluation


@dataclass
class Entry:
    folder: Path
    status: str
    algo: str | None = None
    env: str | None = None
    seed: int | None = None
    name: str | None = None
    notes: str | None = None
    tags: list[str] = field(default_factory=list)
    done: int | None = None
    total: int | None = None
    unit: str = "steps"  # or updates, while it learns from a data set
    seconds_left: float | None = None
    score: float | None = None
    score_kind: str | None = None  # test, eval or train
    bytes: int = 0
    error: str | None = None
    settings: Settings = field(default_factory=dict)  # those that set it apart from the other runs


@dataclass
class Overview:
    entries: list[Entry]
    is_live: bool  # more is to come


def survey(roots: Sequence[Path]) -> Overview:
    found = find_runs(roots)
    read = [_read(folder) for folder in found.runs]
    _set_apart(read)
    entries, live = {entry.folder: entry for entry, *_ in read}, set(filter(files.is_claimed, found.studies))
    for root in found.studies:
        _add_jobs(root, root in live, entries)
    is_live = bool(live) or any(entry.status == "running" for entry in entries.values())
    return Overview(list(entries.values()), is_live)


def _read(folder: Path) -> tuple[Entry, Settings, str]:
    """Also its settings and its command. The lock comes first, or a run that ended meanwhile would look dead."""
    entry = Entry(folder, "running" if files.is_claimed(folder) else "", bytes=size_of(folder))
    try:
        config, summary = read_settings(folder), files.read_summary(folder) or {}
    except RequestError as error:
        entry.status, entry.error = entry.status or "damaged", str(error)
        return entry, {}, ""
    settings = flat(config)
    entry.algo, entry.env, entry.seed = settings.get(ALGO), settings.get(ENV), settings.get("seed")
    entry.name, entry.notes = (None if config.get(key) is None else str(config[key]) for key in ("name", "notes"))
    entry.tags = list(map(str, config["tags"])) if isinstance(config.get("tags"), list) else []
    entry.status, entry.error = entry.status or _status_at_rest(folder, summary), summary.get("error")
    if entry.status == "damaged":
        entry.error = f"{files.SUMMARY} is missing or unreadable; `rlexp resume` writes it again"
    entry.done, entry.total = _count(summary.get("steps")), _count(settings.get("steps"))
    if entry.status == "finished" and is_number(summary.get("test_return_mean")):
        entry.score, entry.score_kind = summary["test_return_mean"], "test"
    rows = [] if entry.score_kind else _last_rows(folder)
    if not (entry.total or entry.done) or (summary.get("offline_total") and not (entry.done or _last(rows, _STEPS))):
        entry.unit, entry.done = "updates", _count(summary.get("updates"))
        entry.total = _count(summary.get("offline_total"))
    _add_progress(entry, rows, settings)
    return entry, settings, str(summary.get("command", ""))


def _status_at_rest(folder: Path, summary: dict[str, Any]) -> str:
    status = summary.get("status")
    if status == "interrupted" and folder.absolute().parent.parent.name == "trials" and (root := study_of(folder)):
        return "pruned" if _has_moved_on(root) else status
    return "dead" if status == "running" else status if status in STATUSES else "damaged"


def _has_moved_on(search: Path) -> bool:
    """A search that was itself interrupted has no winner yet, and takes its last trials up again."""
    with suppress(OSError, ValueError, TypeError):
        return files.is_claimed(search) or "best" in json.loads((search / files.SEARCH).read_bytes())
    return False


def _count(value: object) -> int | None:
    return int(value) if is_number(value) else None  # type: ignore[call-overload]


def _last_rows(folder: Path) -> list[dict[str, str]]:
    """Whole ones alone, since the run may be in the middle of a line."""
    with suppress(OSError, csv.Error), (folder / "progress.csv").open("rb") as file:
        header, start = file.readline(), file.tell()
        is_cut = file.seek(max(start, file.seek(0, os.SEEK_END) - _TAIL)) > start
        lines = file.read().split(b"\n")[is_cut:-1]
        return list(csv.DictReader(line.decode("utf-8-sig", "replace") for line in (header, *lines)))
    return []


def _last(rows: Sequence[dict[str, str]], column: str) -> float | None:
    for row in reversed(rows):
        with suppress(ValueError):
            if is_number(value := float(row.get(column) or "")):
                return value
    return None


def _add_progress(entry: Entry, rows: list[dict[str, str]], settings: Settings) -> None:
    returns = {"eval": f"{settings.get('eval.prefix', 'eval')}/mean_reward", "train": "rollout/ep_rew_mean"}
    for kind, column in returns.items():
        if entry.score is None and (score := _last(rows, column)) is not None:
            entry.score, entry.score_kind = score, kind
    counter = _STEPS if entry.unit == "steps" else _UPDATES
    if entry.status == "finished" or (done := _last(rows, counter)) is None:
        return
    entry.done = max(entry.done or 0, int(done))
    # Over the latest rows, which take in evaluation's time and leave out a warm-up that is long past.
    first, seconds = [row for row in rows if _last([row], counter)][-11:][:1], _last(rows, _SECONDS) or 0
    gained, spent = done - (_last(first, counter) or 0), seconds - (_last(first, _SECONDS) or 0)
    speed = gained / spent if gained > 0 and spent > 0 else _last(rows, "time/fps")
    if entry.status == "running" and entry.total and speed:
        entry.seconds_left = max(0, entry.total - entry.done) / speed
        if is_number(settings.get("max_seconds")):
            entry.seconds_left = min(entry.seconds_left, max(0, settings["max_seconds"] - seconds))


def size_of(run: Path) -> int:
    """Of its files and its own subfolders, since a run may share its folder with anything."""
    total, places = 0, [os.fspath(run)]
    for place in places:
        with suppress(OSError), os.scandir(place) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(OSError):  # a live run has just removed it
                        total += entry.stat(follow_symlinks=False).st_size
                elif place is not places[0] or entry.name in files.SUBFOLDERS:
                    places.append(entry.path)
    return total


def _set_apart(read: list[tuple[Entry, Settings, str]]) -> None:
    """What differs between runs of one algorithm on one environment, and before that what was typed and differs."""
    rivals = defaultdict(list)
    for entry, settings, command in read:
        rivals[entry.algo, entry.env].append((entry, settings, command))
    anywhere = _differing([settings for _, settings, _ in read if settings])
    for group in rivals.values():
        varied = _differing([settings for _, settings, _ in group])
        for entry, settings, command in group:
            typed = typed_keys(command)[0] if anywhere else set()
            keys = [*(key for key in anywhere if key in typed), *varied]
            entry.settings = {key: settings[key] for key in keys if key in settings}


def _differing(many: list[Settings]) -> list[str]:
    """The keys that have a column of their own are left out."""
    common = set(many[0].items()).intersection(*(settings.items() for settings in many[1:])) if many else set()
    keys = {key for settings in many for key in settings} - {key for key, _ in common}
    return sorted(key for key in keys - {ALGO, "steps", "horizon"} if is_of_the_experiment(key))


def _add_jobs(root: Path, is_live: bool, entries: dict[Path, Entry]) -> None:
    """Those of a sweep that have no run yet, or whose run waits for its turn to go on."""
    for job in _jobs(root):
        folder, waits = root / job["folder"], is_live and job["status"] in ("waiting", "running")
        if folder in entries:
            if waits and entries[folder].status in ("interrupted", "failed", "dead") and job["status"] == "waiting":
                entries[folder].status = "waiting"
            continue
        ended = {"failed": "failed", "finished": "damaged"}.get(job["status"], "unstarted")
        entry = entries[folder] = Entry(folder, "waiting" if waits else ended, error=job.get("error"))
        entry.error = "its files are gone" if entry.status == "damaged" else entry.error
        typed = {word.lstrip("+").partition("=")[0]: word.partition("=")[2] for word in job["overrides"]}
        entry.algo, entry.env = typed.get("algo"), typed.get("env")
        entry.seed = int(typed["seed"]) if typed.get("seed", "").isdecimal() else None


def _jobs(root: Path) -> Iterator[dict[str, Any]]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        for job in json.loads((root / files.SWEEP).read_bytes())["jobs"]:
            yield job | {key: str(job[key]) for key in ("folder", "status")} | {"overrides": [*job["overrides"]]}
