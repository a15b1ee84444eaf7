"""Starting or resuming one run, for the command line and for Python alike."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Self

from rlexp.config.changes import changed_keys, fit_to_this_machine, listed, require_resumable, require_same_run
from rlexp.config.composition import Composed, compose
from rlexp.config.hydra_keys import in_folder
from rlexp.config.library import Config, Library, read_config
from rlexp.config.saved import config_text, resolve
from rlexp.core.errors import RequestError
from rlexp.run import folder as files
from rlexp.run.summary import Result


@dataclass(frozen=True)
class Request:
    library: Library
    words: list[str]  # key=value
    file: Path | None
    command: str
    began: float = field(default_factory=perf_counter)

    @classmethod
    def of(cls, start: Sequence[str], arguments: Iterable[object], config_dirs: Sequence[str | Path] = ()) -> Self:
        """`start` is the beginning of the command that would do the same."""
        began, words = perf_counter(), [str(argument) for argument in arguments]
        named = [
            word
            for word in words
            if word.lower().endswith((".yaml", ".yml")) and ("=" not in word or Path(word).is_file())
        ]
        if len(named) > 1:
            raise RequestError(f"Give one config file, not {' and '.join(named)}.")
        flags = [word for folder in config_dirs for word in ("--config-dir", str(folder))]
        command = shlex.join([*start, *words, *flags])
        library = Library.of(config_dirs)
        return cls(
            library, [word for word in words if word not in named], Path(named[0]) if named else None, command, began
        )

    def compose(self, complete: bool = True) -> Composed:
        return compose(self.library, self.words, self.file, complete)


def train(request: Request) -> Result:
    composed = request.compose()
    config = resolve(composed.config)
    if config.get("resume") == "auto" and config.get("out") is None:
        raise RequestError("resume=auto needs a fixed folder to look in. Add out=FOLDER.")
    label = f"{config['algo'].get('name')}_{config['env']['id']}_seed{config.get('seed')}"
    folder = files.new_folder_name(label) if config.get("out") is None else Path(str(config["out"])).expanduser()
    if config.get("resume") == "auto" and (folder / files.CONFIG).exists():
        return _take_up(folder, config, request, automatic=True)
    files.refuse_if_taken(folder)
    if config.get("init_from") == "latest":  # which will soon mean this run itself
        config["init_from"] = str(files.find_run("latest"))
    return _launch(config, composed.preset_note, folder, request, continuing=False)


def resume(location: str | Path, request: Request) -> Result:
    folder = files.find_run(location)
    if request.file is not None:
        raise RequestError(f"A resumed run keeps its own config. To start a new one: rlexp {request.file}")
    config = _saved_config(folder, request.library, request.words)
    if config["out"] is not None:
        raise RequestError("A run is resumed in its own folder. Copy or move the folder first, and leave out= out.")
    return _take_up(folder, config, request, automatic=False)


def _saved_config(folder: Path, library: Library, words: Sequence[str] = ()) -> Config:
    path = folder / files.CONFIG
    if "format" not in read_config(path):
        raise RequestError(f"{path} is not a config that rlexp saved, or is damaged. Restore it from a copy.")
    return resolve(compose(library, words, path).config)


def _take_up(folder: Path, config: Config, request: Request, automatic: bool) -> Result:
    before = _saved_config(folder, request.library)
    if automatic and config.get("horizon") is None:
        config["horizon"] = before["horizon"]
    if automatic and config.get("init_from") == "latest" and before["init_from"] is not None:
        config["init_from"] = before["init_from"]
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
            raise RequestError(f"{folder} has finished, so {listed(idle)} would do nothing. Add a larger steps=.")
    if not automatic:
        fit_to_this_machine(config, named={word.lstrip("+").partition("=")[0] for word in request.words})
    changes = changed_keys(before, config)
    if "steps" in changes and before["horizon"] is None and before["steps"]:
        config["horizon"] = before["steps"]
    note = "its saved settings" + (f" but for {listed(changes.values())}" if changes else "")
    return _launch(config, note, folder, request, continuing=True)


def _launch(config: Config, preset_note: str, folder: Path, request: Request, continuing: bool) -> Result:
    from rlexp.config.plans import make_plan
    from rlexp.run.assembly import Backend, build_loop
    from rlexp.run.launch import launch

    plan = make_plan(in_folder(config, folder), preset_note, request.command)
    plan = replace(plan, config=config, config_text=config_text(config))
    backend: Backend = build_loop
    if plan.settings.backend == "sb3":
        from rlexp.interop.sb3_backend import build_trainer

        backend = build_trainer
    check = partial(require_same_run, folder, config)
    return launch(plan, folder, continuing=continuing, began=request.began, backend=backend, check_saved_config=check)
