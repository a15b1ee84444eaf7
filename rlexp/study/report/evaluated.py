"""A saved policy's evaluation on a variant of its environment, read as a run that has only a final test."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.study.evaluations import FILE_NAME, read_evaluation
from rlexp.study.report.records import STEPS, LeftOut, Logged, Run
from rlexp.study.report.settings import ENV, flat, learning_settings, search_stage
from rlexp.study.report.tasks import task_of


def read_evaluated(folder: Path) -> Run | LeftOut | None:
    """None if the file is another program's."""
    try:
        if (record := read_evaluation(folder)) is None:
            return None
        if "error" in record:
            is_known = "env" in record["about"] and record["about"]["training"]
            return LeftOut(folder, "failed", str(record["error"]), _run(folder, record) if is_known else None)
        return _run(folder, record)
    except RequestError as error:
        return LeftOut(folder, "damaged", str(error))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        return LeftOut(folder, "damaged", f"{FILE_NAME} lacks a part ({error}); remove it, and evaluate again")


def _run(folder: Path, record: dict[str, Any]) -> Run:
    """Where it was trained is a part of its method, and where it was played is its task."""
    about, training = record["about"], record["about"]["training"]
    config = {key: value for key, value in flat(training["config"]).items() if not key.startswith(("eval.", "test."))}
    played = dict(word.partition("=")[::2] for word in about["overrides"])
    how = {"policy": played.get("policy", "final"), "deterministic": played.get("deterministic", "true").lower()}
    settings = learning_settings(config) | {ENV: config[ENV]} | how
    settings |= search_stage(Path(training["run"])) if "run" in training else {}
    task = task_of(about) | flat(
        {"max_episode_steps": about.get("max_episode_steps") if "max_episode_steps" in played else None}
    )

    named = [word for word in about["overrides"] if word.startswith(("env=", "policy=", "deterministic="))]
    steps = about.get("policy_steps") if how["policy"] == "final" else config.get("steps")
    summary = {"steps": steps or 0, "command": f"{training.get('command') or ''} {shlex.join(named)}"}
    run = Run(folder, config | how, settings, summary, task, is_an_evaluation=True)
    if "error" not in record:
        run.summary["test_return_mean"] = float(record["mean_reward"])
        scores = {name: value for name, value in record.items() if is_number(value) and name != "format"}
        at = {STEPS: np.array([float(steps or 0)])}
        run.logged = {f"test/{name}": Logged(np.array([float(value)]), at) for name, value in scores.items()}
        trained, now = training.get("code") or {}, about["code"]
        run.code = {name: list(dict.fromkeys([*trained.get(name, []), *now.get(name, [])])) for name in trained | now}
    return run
