"""Compiled graphs on disk.

A key describes the traced graph itself, so whatever shapes the graph, a user's own source included, is covered,
and a stale entry cannot be hit.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from rlexp.core.files import cache_folder, replacing

_MOST_ENTRIES = 1000
_DIGEST_SIZE = hashlib.sha256().digest_size


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    path = cache_folder() / "graphs" / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.graph"
    content = _read_entry(path)
    if content is None:
        content = make()
        with contextlib.suppress(OSError):  # without a cache, only the next start is slower
            _write_entry(path, content)
    return content


def _read_entry(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    digest, content = entry[:_DIGEST_SIZE], entry[_DIGEST_SIZE:]
    return content if hashlib.sha256(content).digest() == digest else None


def _write_entry(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(hashlib.sha256(content).digest() + content)
    entries = list(path.parent.iterdir())
    if len(entries) > _MOST_ENTRIES:
        for old in sorted(entries, key=os.path.getmtime)[: _MOST_ENTRIES // 2]:
            old.unlink(missing_ok=True)
