"""Continuing a stopped run, or extending a finished one."""

import sys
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
from rlexp.config.construct import Keys
from rlexp.config.library import Config, Library, read_config
from rlexp.config.request import Request
from rlexp.config.saved import config_text, resolve
from rlexp.core.errors import RequestError, os_errors_as, some
from rlexp.core.files import write_text
from rlexp.run import folder as files
from rlexp.run.code import note_on_edits
from rlexp.run.labels import LABELS, Labels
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
    note = settle_changes(folder, config, request, automatic)
    if note is None:
        return _finished(folder, config, request, may_relabel=not automatic)
    from rlexp.config.plans import backend_of, plan_in_folder  # these load PyTorch, which a refusal need not wait for
    from rlexp.run.launch import launch

    plan = plan_in_folder(config, folder, note, request.command)
    return launch(plan, backend_of(plan), folder, request.began, partial(require_same_run, folder, config))


def settle_changes(folder: Path, config: Config, request: Request, automatic: bool) -> str | None:
    """Fit `config` to the run in the folder, or refuse. Returns a note on it, or None if there is nothing to train."""
    before = _saved_config(folder, request.library)
    if automatic and config.get("horizon") is None:
        config["horizon"] = before["horizon"]
    if automatic and config.get("init_from") == "latest" and before["init_from"] is not None:
        config["init_from"] = before["init_from"]
    if automatic:
        config |= {key: before[key] for key in LABELS if not config.get(key)}
    keep_the_kind_of_environments(config, before)
    changes = {key: text for key, text in changed_keys(before, config).items() if key not in LABELS}
    require_resumable(changes, folder, automatic)
    summary = files.read_summary(folder)
    if summary is not None and summary.get("status") == "finished":
        more_steps = not isinstance(config["steps"], int | float) or config["steps"] > before["steps"]
        new_limits = any(key.startswith("max_") or key == "eval.stop_at" for key in changes)
        new_limits |= config["steps"] == 0 and bool(changes.keys() & {"algo.n_epochs", "algo.n_batches"})  # cloning's
        if not (more_steps or new_limits if automatic else changes):
            return None
        if not (more_steps or new_limits) and (idle := [changes[key] for key in changes if key.startswith("algo.")]):
            raise RequestError(f"{folder} has finished, so {some(idle)} would do nothing. Add a larger steps=.")
    if not automatic:
        fit_to_this_machine(config, named={word.lstrip("+").partition("=")[0] for word in request.words})
    changes = changed_keys(before, config)
    if "steps" in changes and before["horizon"] is None and before["steps"]:
        config["horizon"] = before["steps"]
    return "its saved settings" + (f" but for {some(changes.values())}" if changes else "")


def _finished(folder: Path, config: Config, request: Request, may_relabel: bool) -> Result:
    """New labels need no checkpoint, and change nothing else in the folder."""
    summary = files.read_summary(folder) or {}
    changes = changed_keys(_saved_config(folder, request.library), config) if may_relabel and request.words else {}
    if changes:
        Keys(config, "", config).arguments(Labels)
        with files.claimed(folder), os_errors_as(RequestError, f"Cannot write to {folder}"):
            write_text(folder / files.CONFIG, config_text(config))
    if config["log"]["verbose"]:
        then = f"Changed {some(changes.values())}." if changes else "A larger steps= extends it."
        print(f"{folder} has finished its {summary['steps']:,} steps. {then}")
    if edits := note_on_edits(folder):
        print(f"Warning: {edits}", file=sys.stderr)
    return Result(summary, folder)


def _saved_config(folder: Path, library: Library, words: Sequence[str] = ()) -> Config:
    path = folder / files.CONFIG
    if "format" not in (saved := read_config(path)):
        raise RequestError(f"{path} is not a config that rlexp saved, or is damaged. Restore it from a copy.")
    config = resolve(compose(library, words, path).config)
    if config["env"]["vector"] == "auto":  # composing leaves the choice open, as for a new run from this file
        config["env"]["vector"] = saved.get("env", {}).get("vector", "sync")
    return config
