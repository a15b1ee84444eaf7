"""Starting or resuming one run, for the command line and for Python alike."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Self

from rlexp.config.changes import changed_keys, require_resumable
from rlexp.config.composition import Composed, compose
from rlexp.config.library import Config, Library
from rlexp.config.saved import resolve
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
    def of(cls, start: Sequence[str], arguments: Iterable[object], config_dir: str | Path | None = None) -> Self:
        """`start` is the beginning of the command that would do the same."""
        began, words = perf_counter(), [str(argument) for argument in arguments]
        named = [
            word for word in words if word.endswith((".yaml", ".yml")) and ("=" not in word or Path(word).is_file())
        ]
        if len(named) > 1:
            raise RequestError(f"Give one config file, not {' and '.join(named)}.")
        command = shlex.join([*start, *words, *(["--config-dir", str(config_dir)] if config_dir else [])])
        library = Library([config_dir] if config_dir else [])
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
    return _launch(config, composed.preset_note, folder, request, continuing=False)


def resume(location: str | Path, request: Request) -> Result:
    folder = files.find_run(location)
    if request.file is not None:
        raise RequestError(f"A resumed run keeps its own config. To start a new one: rlexp {request.file}")
    config = resolve(compose(request.library, request.words, folder / files.CONFIG).config)
    if config["out"] is not None:
        raise RequestError("A run is resumed in its own folder. Copy or move the folder first, and leave out= out.")
    return _take_up(folder, config, request, automatic=False)


def _take_up(folder: Path, config: Config, request: Request, automatic: bool) -> Result:
    before = resolve(compose(request.library, [], folder / files.CONFIG).config)
    if automatic and config.get("horizon") is None:
        config["horizon"] = before["horizon"]
    changes = changed_keys(before, config)
    require_resumable(changes, folder, automatic)
    summary = files.read_summary(folder)
    if summary is not None and summary.get("status") == "finished":
        more_steps = not isinstance(config["steps"], int | float) or config["steps"] > before["steps"]
        new_limits = any(key.startswith("max_") or key == "eval.stop_at" for key in changes)
        if not (more_steps or new_limits if automatic else changes):
            if config["log"]["verbose"]:
                print(f"{folder} has finished its {summary['steps']:,} steps. A larger steps= extends it.")
            return Result(summary, folder)
    if "steps" in changes and before["horizon"] is None and before["steps"]:
        config["horizon"] = before["steps"]
    return _launch(config, "its saved settings", folder, request, continuing=True)


def _launch(config: Config, preset_note: str, folder: Path, request: Request, continuing: bool) -> Result:
    from rlexp.config.plans import make_plan
    from rlexp.run.assembly import Backend, build_loop
    from rlexp.run.launch import launch

    plan = make_plan(config, preset_note, request.command)
    backend: Backend = build_loop
    if plan.settings.backend == "sb3":
        from rlexp.interop.sb3_backend import build_trainer

        backend = build_trainer
    return launch(plan, folder, continuing=continuing, began=request.began, backend=backend)
