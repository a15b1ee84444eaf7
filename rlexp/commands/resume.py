"""Continuing a stopped run, or extending a finished one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rlexp.config.changes import (
    changed_keys,
    fit_to_this_machine,
    keep_the_kind_of_environments,
    require_resumable,
    require_same_run,
)
from rlexp.config.composition import compose
from rlexp.config.library import Config, Library, read_config
from rlexp.config.request import Request
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError, some
from rlexp.run import folder as files
from rlexp.run.result import Result


def resume(location: str | Path, request: Request) -> Result:
    folder = files.find_run(location)
    if request.file is not None:
        raise RequestError(f"A resumed run keeps its own config. To start a new one: rlexp {request.file}")
    config = _saved_config(folder, request.library, request.words)
    if config["out"] is not None:
        raise RequestError("A run is resumed in its own folder. Copy or move the folder first, and leave out= out.")
    return take_up(folder, config, request, automatic=False)


def take_up(folder: Path, config: Config, request: Request, automatic: bool) -> Result:
    before = _saved_config(folder, request.library)
    if automatic and config.get("horizon") is None:
        config["horizon"] = before["horizon"]
    if automatic and config.get("init_from") == "latest" and before["init_from"] is not None:
        config["init_from"] = before["init_from"]
    keep_the_kind_of_environments(config, before)
    changes = changed_keys(before, config)
    require_resumable(changes, folder, automatic)
    summary = files.read_summary(folder)
    if summary is not None and summary.get("status") == "finished":
        more_steps = not isinstance(config["steps"], int | float) or config["steps"] > before["steps"]
        new_limits = any(key.startswith("max_") or key == "eval.stop_at" for key in changes)
        new_limits |= config["steps"] == 0 and bool(changes.keys() & {"algo.n_epochs", "algo.n_batches"})  # cloning's
        if not (more_steps or new_limits if automatic else changes):
            if config["log"]["verbose"]:
                print(f"{folder} has finished its {summary['steps']:,} steps. A larger steps= extends it.")
            return Result(summary, folder)
        if not (more_steps or new_limits) and (idle := [changes[key] for key in changes if key.startswith("algo.")]):
            raise RequestError(f"{folder} has finished, so {some(idle)} would do nothing. Add a larger steps=.")
    if not automatic:
        fit_to_this_machine(config, named={word.lstrip("+").partition("=")[0] for word in request.words})
    changes = changed_keys(before, config)
    if "steps" in changes and before["horizon"] is None and before["steps"]:
        config["horizon"] = before["steps"]
    note = "its saved settings" + (f" but for {some(changes.values())}" if changes else "")
    from rlexp.config.plans import backend_of, plan_in_folder  # these load PyTorch, which a refusal need not wait for
    from rlexp.run.launch import launch

    plan = plan_in_folder(config, folder, note, request.command)
    return launch(plan, backend_of(plan), folder, request.began, partial(require_same_run, folder, config))


def _saved_config(folder: Path, library: Library, words: Sequence[str] = ()) -> Config:
    path = folder / files.CONFIG
    if "format" not in (saved := read_config(path)):
        raise RequestError(f"{path} is not a config that rlexp saved, or is damaged. Restore it from a copy.")
    config = resolve(compose(library, words, path).config)
    if config["env"]["vector"] == "auto":  # composing leaves the choice open, as for a new run from this file
        config["env"]["vector"] = saved.get("env", {}).get("vector", "sync")
    return config
