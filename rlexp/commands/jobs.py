"""What sweeps and searches share: where their jobs come from, how they are launched, and how each one runs."""

import contextlib
import hashlib
import os
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from rlexp.commands.luggage import Luggage, unpacked
from rlexp.commands.resume import resume
from rlexp.commands.train import train
from rlexp.config.composition import Composed, compose
from rlexp.config.construct import Keys
from rlexp.config.earlier import as_it_began
from rlexp.config.library import Config, Library
from rlexp.config.merging import overridden
from rlexp.config.overrides import is_about_launching, quoted
from rlexp.config.request import Request
from rlexp.config.saved import resolve
from rlexp.core import live, own_code
from rlexp.core.checks import whole
from rlexp.core.errors import RequestError
from rlexp.run import folder as files
from rlexp.study.launchers import Launcher, Local, Task
from rlexp.study.launchers.local import count_cores
from rlexp.study.launchers.slurm_queue import SlurmQueue


@dataclass(frozen=True)
class Origin:
    """As `sweep.json` and `search.json` hold it, so that a job can be started from anywhere, at any later time."""

    command: str
    file: str | None
    config_dirs: list[str]
    working_folder: str
    launcher: Config
    at_once: Any  # the key `jobs`

    @classmethod
    def of(cls, request: Request, composed: Composed) -> Self:
        file, hydra = str(request.file.absolute()) if request.file else None, composed.hydra
        return cls(
            request.command, file, request.library.folders, os.getcwd(), hydra.get("launcher") or {}, hydra["jobs"]
        )

    @classmethod
    def read(cls, saved: Config, request: Request) -> Self:
        """With the changes to launching that `request` asks for. Folders that are gone give way to the present ones."""
        try:
            origin = cls(**{name: saved[name] for name in cls.__dataclass_fields__})
        except KeyError as error:
            raise RequestError(f"Its record is damaged: it lacks {error}. Resume its runs by their folders.") from None
        folders = [
            folder for folder in dict.fromkeys([*origin.config_dirs, *request.library.folders]) if os.path.isdir(folder)
        ]
        config = {"jobs": origin.at_once, "hydra": {"launcher": origin.launcher}}
        words = list(filter(is_about_launching, request.words))
        chosen = [word for word in words if word.lstrip("+~").startswith("hydra/launcher=")]
        if chosen:
            config["hydra"] = compose(Library(folders), chosen[-1:], complete=False).hydra
            config["jobs"] = origin.at_once if config["hydra"]["jobs"] == 1 else config["hydra"]["jobs"]
        overridden(config, [word for word in words if word not in chosen])
        working_folder = origin.working_folder if os.path.isdir(origin.working_folder) else os.getcwd()
        changes = {"launcher": config["hydra"]["launcher"], "at_once": config["jobs"], "working_folder": working_folder}
        return replace(origin, config_dirs=folders, **changes)

    def request(self, words: Sequence[str]) -> Request:
        command = shlex.join(["rlexp", *filter(None, [self.file]), *words])
        return Request(Library(self.config_dirs), list(words), Path(self.file) if self.file else None, command)

    def as_it_began(self, fits: Callable[["Origin"], bool]) -> "Origin":
        def given(request: Request) -> Origin:
            return self if request is present else replace(self, config_dirs=request.library.folders)

        return given(as_it_began(present := self.request([]), lambda request: fits(given(request))))

    def task(self, root: Path, name: str, words: Sequence[str], config: Config, changes: Sequence[str] | None) -> Task:
        """With `changes`, a run that has begun goes on from its own config; without, it must still match `words`."""
        folder = root.absolute() / name
        work = partial(_run_job, self, folder, words, changes, Luggage(), script_behind_the_objects())
        overrides, names_gpu = [*words, *(changes or [])], str(config.get("device")).startswith("cuda")
        return Task(name, folder, Path(self.working_folder), steps_of(config), work, overrides, names_gpu)

    def chosen_launcher(self) -> tuple[Launcher, int]:
        """Not yet open, and with how many jobs it is to run at once."""
        config = resolve({"hydra": {"launcher": self.launcher}})
        keys = Keys(config, "hydra.launcher", config["hydra"]["launcher"])
        launcher = keys.build(keys.target(base=Launcher)) if self.launcher else Local()
        try:
            return launcher, count_cores() if self.at_once == -1 else whole(1)(self.at_once)
        except ValueError as error:
            raise RequestError(f"jobs must be {error}, or -1 for one on each core, not {self.at_once}.") from None

    @contextlib.contextmanager
    def launching(self, root: Path, tasks: Iterable[Task] = ()) -> Iterator[Launcher]:
        """`tasks` are those that it will be given, as far as they are known."""
        launcher, at_once = self.chosen_launcher()
        Luggage().require_fit(isinstance(launcher, Local))
        SlurmQueue(root).refuse_a_second_job(tasks, can_follow=launcher.outlives_the_session)
        launcher.open(root, at_once)
        with contextlib.closing(launcher):
            live.remember(root)
            yield launcher


def script_behind_the_objects() -> list[own_code.Source]:
    """A job gets objects from Python without importing the script or notebook that defines them."""
    return own_code.script() if live.given() else []


def _run_job(
    origin: Origin,
    folder: Path,
    words: Sequence[str],
    changes: Sequence[str] | None,
    luggage: Luggage | bytes = b"",
    script: Sequence[own_code.Source] = (),
) -> None:
    with unpacked(luggage), own_code.including(script):
        if changes is not None and (folder / files.CONFIG).exists():
            resume(folder, replace(origin.request(changes), file=None))
        else:
            request, out = origin.request([*words, *(changes or [])]), quoted(str(folder).replace("${", "\\${"))
            train(replace(request, words=[*request.words, f"out={out}", "resume=auto"]))


def require_a_sound_one(configs: Iterable[Callable[[], Config]]) -> None:
    """One job may fail, but a mistake that all of them share is reported once, before anything is written."""
    from rlexp.config.plans import plan_in_folder

    errors = []
    for config in configs:
        try:
            with tempfile.TemporaryDirectory() as folder:
                plan_in_folder(config(), Path(folder))
            return
        except RequestError as error:
            errors.append(error)
    raise errors[0]


def steps_of(config: Config) -> int:
    return int(config["steps"]) if isinstance(config.get("steps"), int | float) and config["steps"] < 1e18 else 0


def wandb_group(config: Config, label: str) -> list[str]:
    """An override that gives the runs which differ only in their seed a group of their own."""
    wandb = config["logger"].get("wandb")
    if not label or not isinstance(wandb, dict) or wandb.get("group", "") is not None or os.getenv("WANDB_RUN_GROUP"):
        return []
    return [f"logger.wandb.group={quoted(f'{pair_name(config)}-{label}')}"]


def label_of(words: Iterable[str]) -> str:
    """From the values and not their order, so that a sweep given more seeds finds its earlier runs."""
    varied = sorted(words, key=lambda word: word.partition("=")[0] + "=")
    return "_".join(word.lstrip("+").removeprefix("algo.").replace("=", "-") for word in varied)


def folder_name(name: str) -> str:
    if files.slug(name) == name:
        return name
    return f"{files.slug(name)}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def pair_name(config: Config) -> str:
    return files.slug(f"{config['algo']['name']}-{config['env']['id']}")
