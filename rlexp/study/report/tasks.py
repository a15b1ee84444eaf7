"""Telling tasks apart. Scores from two variants of an environment say nothing about which method is better."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rlexp.study.report.records import Run
from rlexp.study.report.settings import ENV, Settings, differing_keys, flat, shown, typed_words

UNKNOWN = "unknown environment"
_KEYS = ("id", "kwargs", "wrappers", "max_episode_steps")
OF_A_TASK = re.compile(rf"(eval\.)?env\.({'|'.join(_KEYS)})(\..*)?")


def task_of(config: Mapping[str, Any]) -> Settings:
    """The environment that a run is evaluated and tested in."""
    env, evaluation = config["env"], config.get("eval")
    changes = evaluation.get("env") if isinstance(evaluation, dict) else None
    changes = changes if isinstance(changes, dict) else {}
    task = flat({"env": {key: changes.get(key, env.get(key)) for key in _KEYS}})
    return flat({"env.kwargs": env.get("kwargs")}) | task


def without_the_task(settings: Settings, config: Settings, task: Settings) -> Settings:
    """Training in another variant than the one that gives the score is a part of the method."""
    trained = {key: config.get(key, "default") for key in (*config, *task) if key.startswith("env.")}
    others = {key: value for key, value in trained.items() if OF_A_TASK.fullmatch(key) and value != task.get(key)}
    return {key: value for key, value in settings.items() if not OF_A_TASK.fullmatch(key)} | others


def spellings(env_id: str) -> list[str]:
    """`Mine` stands for `module:Mine-v1`, and `Pong` for `ALE/Pong-v5`."""
    bare = env_id.rpartition(":")[2]
    names = [env_id, bare, bare.rpartition("/")[2]]
    return list(dict.fromkeys(each for name in names for each in (name, re.sub(r"-v\d+$", "", name))))


def typed_env(run: Run) -> str | None:
    """The name that was given as `env=`, if it is not the id's: that of the user's own file in `conf/env/`."""
    words = typed_words(str(run.summary.get("command", "")))
    name = next((word.partition("=")[2].strip("'\"") for word in reversed(words) if word.startswith("env=")), None)
    is_the_id = run.env_id != run.config.get(ENV) or name in spellings(str(run.env_id))
    return None if is_the_id else name


def name_tasks(runs: Sequence[Run], not_of_the_task: Collection[str]) -> None:
    """Set each run's `env`: the environment's name, and then the keys that set its variant apart."""
    variants: dict[frozenset[tuple[str, Any]], list[Run]] = defaultdict(list)
    for run in runs:
        if run.task:
            variants[frozenset(i for i in run.task.items() if i[0] == ENV or i[0] not in not_of_the_task)].append(run)
    namesakes = defaultdict(list)
    for variant, its_runs in variants.items():
        own_name = next(filter(None, map(typed_env, its_runs)), None) if len(variant) > 1 else None
        namesakes[own_name or _plain(str(its_runs[0].env_id))].append((dict(sorted(variant)), its_runs))
    for name, alike in namesakes.items():
        keys = differing_keys(task for task, _ in alike)
        for task, its_runs in alike:
            words = [f"{re.sub(r'^env.(kwargs.)?', '', key)}={shown(task[key], 17)}" for key in keys if key in task]
            names = [name, *spellings(str(task[ENV]))]
            exact = [" ".join([each, *words]) for each in names]
            for run in its_runs:
                run.env, run.env_spellings = exact[0], (*exact, *([" ".join(words)] if words else []), *names)
    known = {run.env: run for run in runs if run.task}
    for run in sorted((run for run in runs if not run.task), key=lambda run: run.env_id is None):
        _place(run, known)


def _plain(env_id: str) -> str:
    """A built-in task goes by its id alone."""
    return env_id.rpartition(":")[2] if env_id.startswith("rlexp.") else env_id


def _place(run: Run, known: dict[str, Run]) -> None:
    """Another tool's run joins the task that its log, or failing that its folder, names."""

    def fitting(names: Collection[str], tasks: Collection[Run]) -> list[Run]:
        folded = {name.casefold() for name in names}
        return [task for task in tasks if folded & {name.casefold() for name in task.env_spellings}]

    tasks = list(known.values())
    if run.env_id is not None:
        tasks = fitting([run.env_id, run.env_id.rpartition(":")[2]], tasks)
    if len(tasks) > 1:
        by_folder = fitting(run.folder.parts, tasks)
        for part in run.folder.parts:
            by_folder = fitting([part], by_folder) or by_folder
        tasks = by_folder or tasks
    if len(tasks) > 1 and run.env_id is not None:
        tasks = [task for task in tasks if task.env.casefold() == run.env_id.casefold() or len(task.task) == 1]
    if len(tasks) == 1:
        run.env, run.env_spellings = tasks[0].env, tasks[0].env_spellings
        run.env_is_assumed = run.env_id is None and not fitting(run.folder.parts, tasks)
    else:
        run.env = run.env_id or UNKNOWN
        run.env_spellings = tuple(spellings(run.env))
        if run.env_id is not None:
            known.setdefault(run.env, run)
