"""Writing files so that a crash leaves the old contents or the new, never a mixture."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` once the block has written it whole.

    The temporary file has a hidden folder to itself, which also catches a library's own temporary files. That
    folder is in `staging`, on the same file system, and by default beside `path`.
    """
    scratch = (staging or path.parent) / f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}"
    partial = scratch / path.name
    try:
        scratch.mkdir()
        yield partial
        flush_to_disk(partial)
        os.replace(partial, path)
        if os.name == "posix":  # Windows cannot open a folder
            with suppress(OSError):  # nor can some network file systems flush one
                flush_to_disk(path.parent)
    except OSError as error:
        if error.errno is not None:
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Delete what a killed process had not finished writing."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 12}{PARTIAL_SUFFIX}"):
        shutil.rmtree(scratch, ignore_errors=True)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def require_format(path: Path, found: int, newest_known: int) -> None:
    if found > newest_known:
        raise RequestError(
            f"{path} has format {found}, and this rlexp reads formats up to {newest_known}. Upgrade rlexp."
        )


def cache_folder() -> Path:
    if chosen := os.environ.get("RLEXP_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "rlexp"
