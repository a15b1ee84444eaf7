"""Writing files so that a crash leaves the old contents or the new, never a mixture."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` once the block has written it whole.

    `staging` is the folder of the temporary file, on the same file system. It defaults to `path`'s own.
    """
    partial = (staging or path.parent) / f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}"
    try:
        yield partial
        flush_to_disk(partial)
        os.replace(partial, path)
        if os.name == "posix":  # Windows cannot open a folder
            flush_to_disk(path.parent)
    finally:
        partial.unlink(missing_ok=True)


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


def cache_folder() -> Path:
    if chosen := os.environ.get("RLEXP_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "rlexp"
