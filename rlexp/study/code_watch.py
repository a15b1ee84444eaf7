"""Noticing when the runs of one sweep or search were not all made by the same code."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rlexp.core.errors import RequestError, some
from rlexp.run import code
from rlexp.run import folder as files
from rlexp.study.finding import find_runs


def hashes_in(folder: Path) -> code.Hashes | None:
    with suppress(RequestError):  # a newer format
        if (record := code.CodeRecord.read(folder)) is not None:
            return record.hashes
    return None


def describe(name: str, camps: list[list[Path]], root: Path | None = None) -> str:
    """`camps` are the runs that agree on the module."""
    sides = (some((folder.relative_to(root) if root else folder for folder in camp), 2) for camp in camps)
    text = f"{name} is not the same in all runs: one version made {some(sides, 3, '; another made ')}."
    pair = camps[0][0], camps[1][0]
    can_be_shown = all((folder / code.FILE_NAME).exists() for folder in pair)
    return f"{text} To see the change: {shlex.join(['rlexp', 'diff', *map(str, pair)])}" if can_be_shown else text


def _has_finished(run: Path) -> bool:
    with suppress(RequestError):
        return (files.read_summary(run) or {}).get("status") == "finished"
    return False


class CodeWatch:
    """Jobs import the code when they start, so an edit also reaches the later jobs of a sweep that is running."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # An unfinished run may start again from nothing, so its record counts only once its job has written it anew.
        recorded = {run: hashes for run in find_runs([root]).runs if (hashes := hashes_in(run))}
        self._hashes = {run: hashes for run, hashes in recorded.items() if _has_finished(run)}
        self._stamps: dict[str, int | None] = {}
        self._said: dict[str, int] = {}

    def expect(self, name: str) -> None:
        """The job in this folder is about to start."""
        self._stamps[name] = self._stamp(name)

    def warnings(self, name: str) -> Iterator[str]:
        """What is new, given what the job in this folder has recorded by now."""
        if (stamp := self._stamp(name)) == self._stamps.get(name):
            return
        self._stamps[name] = stamp
        if hashes := hashes_in(self._root / name):
            self._hashes[self._root / name] = hashes
            for module, camps in code.differences(self._hashes):
                if len(camps) > self._said.get(module, 0):
                    self._said[module] = len(camps)
                    yield describe(module, camps, self._root)

    def _stamp(self, name: str) -> int | None:
        with suppress(OSError):
            return (self._root / name / code.FILE_NAME).stat().st_mtime_ns
        return None
