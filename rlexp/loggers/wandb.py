"""Weights & Biases, through its own client. It never prompts and never waits long."""

import contextlib
import hashlib
import json
import logging
import os
import secrets
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from rlexp.core import checks
from rlexp.core.files import write_json, write_text
from rlexp.loggers.logger import Histogram, Output, Row, RunInfo

log = logging.getLogger(__name__)

_X_AXIS = "global_step"
_SUMMARY_KEYS = ("status", "steps", "updates", "test_return_mean", "test_return_std", "best_eval_return_mean")
_WHAT_IS_LEARNED = ("algo", "buffer", "env", "backend", "dataset", "callbacks")
_IDENTIFYING_VARIABLES = ("WANDB_PROJECT", "WANDB_ENTITY", "WANDB_RUN_GROUP", "WANDB_NAME", "WANDB_TAGS")
_ENVIRONMENT_FILE = "environment.json"
_INIT_SECONDS, _FINISH_SECONDS = 30.0, 120.0
_ids_taken: set[str] = set()


def _check_project(value: Any) -> str:
    if not isinstance(value, str | int) or not 0 < len(str(value)) <= 128 or set(str(value)) & set("/\\#?%:"):
        raise ValueError("a name of up to 128 characters with none of / \\ # ? % : in it")
    return str(value)


def _new_run_id() -> str:
    """`wandb agent` chooses the id through the environment. Only one run takes it, or they would merge."""
    given = os.environ.get("WANDB_RUN_ID")
    if not given or given in _ids_taken:
        return secrets.token_hex(6)
    _ids_taken.add(given)
    return given


def _group(run: RunInfo) -> str:
    """wandb averages over a group, so runs share one only if they learn with the same settings."""
    settings = {key: value for key in _WHAT_IS_LEARNED if (value := run.config.get(key))}
    settings["horizon"] = int(run.config["horizon"] or run.config["steps"])  # which extending a run does not change
    return f"{run.group}-{hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:6]}"


@dataclass
class WandbOutput(Output):
    project: Annotated[str, _check_project] | None
    entity: str | None
    group: str | None
    tags: list[Annotated[str, checks.tag]]
    mode: Literal["auto", "online", "offline", "disabled"]

    name = "wandb"

    def open(self, run: RunInfo) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._wandb: Any = wandb
        self._folder = run.folder / "wandb"
        mode = self._choose_mode()
        try:
            self._run = self._start(run, mode)
        except Exception as error:
            if mode != "online":
                raise
            reason = str(error).partition("\n")[0]
            log.warning(f"wandb could not start online ({reason}), so it logs offline.")
            if wandb.run is None:  # the client holds on to the failed run's id, but the user's own run must go on
                wandb.teardown()
            mode = "offline"
            self._run = self._start(run, mode)
        # The step is a field, since wandb drops a row whose own `step` is below one that it has seen.
        self._run.define_metric(_X_AXIS)
        self._run.define_metric("*", step_metric=_X_AXIS)
        if mode == "offline":
            sync = f"cd {shlex.quote(str(run.folder))} && wandb sync wandb/offline-run-*"
            log.info(f"wandb is offline. To upload this run: wandb login && ({sync})")
        elif mode == "online":
            log.info(f"wandb: {self._run.url}")

    def _choose_mode(self) -> str:
        mode = os.environ.get("WANDB_MODE", "online") if self.mode == "auto" else self.mode
        if mode == "online" and not self._logged_in():
            log.warning("wandb has no login on this machine, so it logs offline.")
            return "offline"
        return mode

    def _logged_in(self) -> bool:
        """`login` says no to a process that has a run of its own open."""
        theirs = self._wandb.run
        return bool(self._wandb.login(prompt=False, verify=False) if theirs is None else not theirs.offline)

    def _start(self, run: RunInfo, mode: str) -> Any:
        id_file = self._folder / "run-id"
        continuing = id_file.exists()
        if not continuing:
            self._folder.mkdir(exist_ok=True)
            write_text(id_file, _new_run_id())
        timeouts = {"init_timeout": _INIT_SECONDS, "finish_timeout": _FINISH_SECONDS} if mode == "online" else {}
        settings = self._wandb.Settings(console="off", silent=True, **timeouts)
        given = self._from_the_environment()
        group = self.group or given.get("WANDB_RUN_GROUP") or _group(run)
        name, notes = (None if (text := run.config.get(key)) is None else str(text) for key in ("name", "notes"))
        tags = [*map(str, run.config.get("tags", [])), *self.tags]
        tags += [tag.strip() for tag in given.get("WANDB_TAGS", "").split(",")]
        started = self._wandb.init(
            id=id_file.read_text().strip(),
            resume="allow" if continuing else None,
            project=self.project or given.get("WANDB_PROJECT", "rlexp"),
            entity=self.entity or given.get("WANDB_ENTITY"),
            group=group,
            name=name or given.get("WANDB_NAME", f"{group}-seed{run.config['seed']}"),
            notes=notes,
            tags=list(dict.fromkeys(filter(None, tags))),
            config=run.config,
            allow_val_change=True,
            dir=run.folder,
            mode=mode,
            reinit="create_new",
            settings=settings,
        )
        if mode != "disabled":  # what the client took, since under an agent it ignores what it is given
            taken = {"WANDB_PROJECT": started.project, "WANDB_ENTITY": started.entity}
            with contextlib.suppress(OSError):
                write_text(id_file, started.id)
                write_json(
                    self._folder / _ENVIRONMENT_FILE, given | {name: text for name, text in taken.items() if text}
                )
        return started

    def _from_the_environment(self) -> dict[str, str]:
        """A resume keeps what the earlier attempts had, whatever its own shell says, so that it is the same run."""
        given = {name: os.environ[name] for name in _IDENTIFYING_VARIABLES if os.environ.get(name)}
        with contextlib.suppress(OSError, ValueError, TypeError):
            given |= json.loads((self._folder / _ENVIRONMENT_FILE).read_bytes())
        return given

    def write(self, row: Row, x: int) -> None:
        self._run.log({**row, _X_AXIS: x})

    def histograms(self, histograms: Mapping[str, Histogram], x: int) -> None:
        shown = {key: self._wandb.Histogram(np_histogram=(h.counts, h.edges)) for key, h in histograms.items()}
        self._run.log(shown | {_X_AXIS: x})

    def video(self, key: str, path: Path, x: int) -> None:
        self._run.log({key: self._wandb.Video(str(path), format="mp4"), _X_AXIS: x})

    def close(self, summary: Mapping[str, Any], exit_code: int) -> None:
        self._run.summary.update({key: summary[key] for key in _SUMMARY_KEYS if summary.get(key) is not None})
        try:
            self._log_policy(summary)
        finally:
            self._run.finish(exit_code=exit_code)

    def _log_policy(self, summary: Mapping[str, Any]) -> None:
        """The best policy, or the final one if there was no evaluation."""
        found = [path for name in ("best", "final") if (path := self._folder.parent / f"{name}.safetensors").exists()]
        if not found:
            return
        if not self._run.offline:
            self._log_artifact(found[0], summary, "mutable")
            return
        # `wandb sync` opens the recorded path as it stands, and passes over an artifact whose file is not there.
        # The absolute path serves this folder from anywhere, and the relative one serves a copy from inside it.
        # wandb makes one version of equal contents.
        kept = Path(shutil.copy(found[0], Path(self._run.dir).parent))  # a resume may replace the original
        self._log_artifact(kept, summary, "immutable")
        with contextlib.chdir(self._folder.parent):
            self._log_artifact(Path(self._folder.name, kept.parent.name, kept.name), summary, "immutable")

    def _log_artifact(self, path: Path, summary: Mapping[str, Any], policy: str) -> None:
        """wandb uploads a `mutable` file from a copy in the user's home, and an `immutable` one from where it is."""
        metadata = {key: summary.get(key) for key in ("algo", "env", "seed", "best_eval_return_mean")}
        artifact = self._wandb.Artifact(f"policy-{self._run.id}", type="model", metadata=metadata)
        artifact.add_file(str(path), skip_cache=True, policy=policy)
        self._run.log_artifact(artifact, aliases=[path.stem])
