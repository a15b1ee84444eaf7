"""A run's folder: claiming it, finding it, and reading its summary."""

import contextlib
import hashlib
import json
import os
import re
import secrets
import sys
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError, os_errors_as
from rlexp.core.files import cache_folder, remove_leftovers, require_format, write_text

CONFIG, SUMMARY, LOG = "config.yaml", "summary.json", "run.log"
FINAL_POLICY, BEST_POLICY = "final.safetensors", "best.safetensors"
SUMMARY_FORMAT = 1
OUTPUTS = Path("outputs")
SWEEP, SEARCH = "sweep.json", "search.json"
SUBFOLDERS = ("checkpoints", "code", "damaged", "superseded", "tensorboard", "videos", "wandb")
_LOCK = ".lock"
_SECONDS_FOR_A_LOOK = 0.2  # `is_claimed` holds the lock for an instant
_RUN_FILES = (CONFIG, SUMMARY, FINAL_POLICY, BEST_POLICY, "progress.csv", "checkpoints", SWEEP, SEARCH)


def slug(text: str) -> str:
    """Safe in a file name, and in an override with no quotes."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text).strip("_.")[:60]


def chosen_or_new(out: object, label: str) -> Path:
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{slug(label)}_{secrets.token_hex(3)}"
    return OUTPUTS / name if out is None else Path(str(out)).expanduser()


def refuse_if_taken(folder: Path, remedy: str = "Choose another out, or add resume=auto to continue it.") -> None:
    if folder.exists() and not folder.is_dir():
        raise RequestError(f"out={folder} is a file. Name a folder.")
    if taken := [name for name in _RUN_FILES if (folder / name).exists()]:
        raise RequestError(f"{folder} already holds a run ({taken[0]}), and nothing was changed. {remedy}")


def refuse_if_present(path: Path) -> None:
    if path.exists():
        raise RequestError(f"{path} exists already, and nothing was changed. Choose another name, or remove it.")


def require_new_file(path: Path) -> Path:
    """For a file that the user asks for by name: it must not exist, and its folder must be possible."""
    refuse_if_present(path := path.expanduser())
    with os_errors_as(RequestError, f"Cannot create {path.parent}", "Choose another place."):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Create the folder and keep other processes out. The system frees the lock however its holder dies."""
    import filelock

    lock = filelock.FileLock(folder.absolute() / _LOCK, timeout=_SECONDS_FOR_A_LOOK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise RequestError(f"Another process is writing to {folder}. Wait for it, or stop it first.") from None
    except (OSError, NotImplementedError) as error:
        raise RequestError(f"Cannot write to {folder}: {error}. Use a folder that you can write to.") from error
    try:
        yield
    finally:
        lock.release()


def is_claimed(folder: Path) -> bool:
    """Whether a live process is writing to it. filelock cannot ask without writing to the folder."""
    try:
        with open(folder / _LOCK, "rb") as file:
            if sys.platform == "win32":
                file.read(1)  # which its holder has locked
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, PermissionError if sys.platform == "win32" else BlockingIOError)
    return False


def holds_a_run(folder: Path, names: Collection[str]) -> bool:
    """Other tools write a config.yaml and a progress.csv too, so without a summary the config must look like ours."""
    if SUMMARY in names and (CONFIG in names or "progress.csv" in names):
        return True
    try:
        return CONFIG in names and bool(re.search(rb"(?m)^(\xef\xbb\xbf)?format: \d", (folder / CONFIG).read_bytes()))
    except OSError:
        return False


def tidy(folder: Path) -> None:
    """Only for the process that has claimed the folder, since another's writes would look abandoned."""
    for place in (folder, folder / "videos", folder / "wandb"):
        remove_leftovers(place)


def _latest_pointer() -> Path:
    return cache_folder() / "latest" / hashlib.sha256(os.fsencode(os.getcwd())).hexdigest()[:24]


def remember_as_latest(folder: Path) -> None:
    with contextlib.suppress(OSError):
        _latest_pointer().parent.mkdir(parents=True, exist_ok=True)
        write_text(_latest_pointer(), json.dumps(str(folder.absolute())))


def _latest() -> Path:
    with contextlib.suppress(OSError, ValueError):
        if ((pointed := Path(json.loads(_latest_pointer().read_text()))) / CONFIG).exists():
            return pointed.relative_to(Path.cwd()) if pointed.is_relative_to(Path.cwd()) else pointed
    if found := [*OUTPUTS.glob(f"*/{CONFIG}"), *OUTPUTS.glob(f"*/*/{CONFIG}")]:
        return max(found, key=os.path.getmtime).parent
    raise RequestError("There is no latest run: none was started from this folder. Name a run's folder.")


def find_run(location: str | Path, also: str = CONFIG) -> Path:
    """The folder of a run, or one that holds the file `also`. `latest` is the last one started from here."""
    folder = Path(location).expanduser()
    if str(location) == "latest" and not folder.exists():
        return _latest()
    if not folder.exists():
        raise RequestError(f"{folder} does not exist. Name a run's folder, or `latest`.")
    if not (folder / CONFIG).exists() and not (folder / also).exists():
        raise RequestError(f"{folder} is not a run's folder: it has no {CONFIG}.")
    return folder


def read_summary(folder: Path) -> dict[str, Any] | None:
    """None if there is none that can be read: a checkpoint holds all that is needed to write it again."""
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8-sig"))
        require_format(folder / SUMMARY, summary["format"], SUMMARY_FORMAT)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return dict(summary) if {"status", "steps"} <= set(summary) else None
