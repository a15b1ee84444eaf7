"""Which of another tool's files make up one run, and what that run is called."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from rlexp.core.text import UnreadableError
from rlexp.study.report.other_tools.logs import READERS, Log
from rlexp.study.report.records import SECONDS, STEPS, LeftOut, Logged, Run
from rlexp.study.report.settings import ALGO, ENV, flat

Files = dict[str, list[Path]]
"""By the pattern of their reader."""

_ZOO = "args.yml"
_A_PART = re.compile(r"(?i)(eval(uation)?|result|log|monitor|tb|tensorboard|train|best_model)s?([_-]logs?)?")
_ENV_ID = re.compile(r"[A-Z][A-Za-z0-9]*-v\d+")
_SEED = re.compile(r"(?i)(?:(?:^|[ _-]+)(?:seed|run|s)[ _=-]?|(?P<bare>^|[ _-]+))(?P<number>\d+)$")


def read_folders(
    folders: Mapping[Path, tuple[Path, list[str]]], wanted: Collection[str], envs: Collection[str]
) -> Iterator[Run | LeftOut]:
    """`folders` gives each one's root and files. `envs` are the names of the tasks that rlexp's own runs are on."""
    parts: dict[Path, dict[Path, Files]] = defaultdict(dict)
    for folder, (root, names) in folders.items():
        if files := _logs_among(folder, names):
            parts[_home(folder, root, files)][folder] = files
    for home, its_parts in parts.items():
        kinds = [kind for files in its_parts.values() for kind in files]
        together = {home: {kind: paths for files in its_parts.values() for kind, paths in files.items()}}
        for folder, files in (together if len(set(kinds)) == len(kinds) else its_parts).items():
            if set(files) != {_ZOO}:
                yield _read(folder, folders[next(iter(its_parts))][0], files, wanted, envs)


def _logs_among(folder: Path, names: list[str]) -> Files:
    """A monitor round the evaluation's environment holds no training episodes."""
    names = [n for n in sorted(names) if not (n.endswith("monitor.csv") and re.search(r"\beval", f"{folder.name} {n}"))]
    found = {pattern: [folder / name for name in names if fnmatch(name, pattern)] for pattern in READERS}
    return {pattern: paths for pattern, paths in found.items() if paths}


def _home(folder: Path, root: Path, files: Files) -> Path:
    """Scripts often send a run's logs to subfolders, such as `eval/` and `tb/PPO_1/`."""
    is_under_tb = _A_PART.fullmatch(folder.parent.name) and set(files) == {"*tfevents*"} and folder.parent != root
    if folder != root and (set(files) == {_ZOO} or is_under_tb):
        folder = folder.parent
    while folder != root and _A_PART.fullmatch(folder.name):
        folder = folder.parent
    return folder


def _read(folder: Path, root: Path, files: Files, wanted: Collection[str], envs: Collection[str]) -> Run | LeftOut:
    logs: list[Log] = []
    for pattern in (pattern for pattern in READERS if pattern in files):
        try:
            logs.append(READERS[pattern](files[pattern], wanted))
        except (UnreadableError, OSError) as error:
            fault = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
            name = files[pattern][0].name if len(files[pattern]) == 1 else pattern
            return LeftOut(folder, "damaged", f"{name} {fault}")
    logged = {name: one for log in reversed(logs) for name, one in log.logged.items()}
    if not logged:
        return LeftOut(folder, "no score", "its logs hold no numbers")
    tool = next((log.tool for log in logs if log.settings), logs[0].tool)
    about = _from_the_path(folder, root, envs) | {k: v for log in reversed(logs) for k, v in log.about.items()}
    settings = {ALGO: f"{about['algo']} ({tool})"} | {k: v for log in logs for k, v in log.settings.items()}
    if not any(log.settings for log in logs):  # two folders of one name may hold anything
        settings["folder"] = about["folder"]
    config = flat({**settings, ENV: about.get("env"), "seed": about["seed"]})
    task = flat({ENV: about["env"], "env.kwargs": about["kwargs"]}) if about.get("kwargs") else {}
    steps = int(max(one.axes[STEPS][-1] for one in logged.values()))
    return Run(folder, config, settings, {"steps": steps}, task, _with_seconds(logged), tool=tool)


def _with_seconds(logged: dict[str, Logged]) -> dict[str, Logged]:
    """`evaluations.npz` has no clock, so it borrows that of the run's fullest other log."""
    if not (clocks := [one.axes for one in logged.values() if SECONDS in one.axes]):
        return logged
    clock = max(clocks, key=lambda axes: np.isfinite(axes[SECONDS]).sum())
    if not (timed := np.isfinite(clock[SECONDS])).any():
        return logged
    for name, one in logged.items():
        if SECONDS not in one.axes or np.isnan(one.axes[SECONDS]).any():
            seconds = np.interp(one.axes[STEPS], clock[STEPS][timed], clock[SECONDS][timed])
            logged[name] = replace(one, axes={**one.axes, SECONDS: seconds})
    return logged


def _from_the_path(folder: Path, root: Path, envs: Collection[str]) -> dict[str, object]:
    """`sb3/ppo/CartPole-v1/seed-3`, under the root `sb3`, is seed 3 of ppo on CartPole-v1."""
    about: dict[str, object] = {"seed": str(folder)}
    parts, below_root = list(Path(os.path.abspath(folder)).parts), len(folder.relative_to(root).parts)
    if (seed := _SEED.search(parts[-1])) and (seed["bare"] is None or _is_one_of_a_row(folder, seed)):
        about["seed"], parts[-1] = int(seed["number"]), parts[-1][: seed.start()]
    names = "|".join([*map(re.escape, sorted(envs, key=len, reverse=True)), f"(?-i:{_ENV_ID.pattern})"])
    env = re.compile(rf"(?i)(?:^|[ _-]+)({names})(?!-v\d)(?=$|[ _-])")
    for index in range(max(0, len(parts) - below_root - 2), len(parts)):
        if found := env.search(parts[index]):
            about["env"], parts[index] = found[1], env.sub("", parts[index]).strip(" _-")
    own = [part for part in parts[len(parts) - below_root :] if part]
    parts = [part for part in parts if part]
    return about | {"algo": "/".join(own) or parts[-1], "folder": os.path.relpath(Path(*parts))}


def _is_one_of_a_row(folder: Path, seed: re.Match[str]) -> bool:
    """`PPO_2` beside `PPO_1` is a seed, and `batch_64` beside `batch_32` is a setting."""
    stem, number = seed.string[: seed.start("number")], int(seed["number"])
    digits = len(seed["number"]) if seed["number"].startswith("0") else 1
    neighbours = [f"{stem}{number + step:0{digits}d}" for step in (-1, 1)]
    beside = Path(os.path.abspath(folder)).parent
    return not stem or number <= 1 or any((beside / name).is_dir() for name in neighbours)
