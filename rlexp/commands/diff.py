"""What differs between two runs."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError
from rlexp.core.text import decode
from rlexp.run import folder as files
from rlexp.run.code import CodeRecord, Version, copy_of
from rlexp.study.report.settings import flat, shown
from rlexp.study.report.wording import printable
from rlexp.study.saved_settings import read_settings

Pairs = dict[str, tuple[Any, Any]]
"""The first run's value and the second's. None stands for one that is not set."""

_OF_THE_MACHINE = ("git_commit", "git_dirty", "device", "engine", "threads")


@dataclass(frozen=True, repr=False)
class Difference:
    """It is true if anything differs, and prints as `rlexp diff` does."""

    folders: tuple[Path, Path]
    settings: Pairs
    code: dict[str, str]  # by module: a unified diff, or a sentence where there can be none
    versions: Pairs
    notes: list[str]  # on what could not be compared

    def __bool__(self) -> bool:
        return bool(self.settings or self.code or self.versions)

    def __repr__(self) -> str:
        code = [line for name, text in self.code.items() for line in (f"{name}:", *_indented(text.splitlines()))]
        sections = {"Settings": _arrows(self.settings), "Code": self.notes + code, "Versions": _arrows(self.versions)}
        lines = [f"{self.folders[0]} → {self.folders[1]}"]
        for title, body in sections.items():
            lines += ["", f"{title}:", *_indented(body)] if body else ["", f"{title}: the same"]
        return "\n".join(printable(line.expandtabs()) for line in lines)


def diff(first: str, second: str) -> Difference:
    folders = _run(first), _run(second)
    settings = _pairs(*(flat(read_settings(folder)) for folder in folders))
    records = [CodeRecord.read(folder) for folder in folders]
    notes = [note for each in zip(folders, records, strict=True) for note in _gaps(*each)]
    code = {}
    if records[0] is not None and records[1] is not None:
        old, new = records[0].modules, records[1].modules
        for name in sorted(old | new):
            if text := "\n".join(_changes((folders[0], old.get(name, [])), (folders[1], new.get(name, [])))):
                code[name] = text
    return Difference(folders, settings, code, _pairs(*map(_versions, folders)), notes)


def _run(word: str) -> Path:
    path = Path(word).expanduser()
    if (path / files.SWEEP).exists() or (path / files.SEARCH).exists():
        raise RequestError(f"{path} holds many runs. Name two of them; `rlexp runs` lists them with their settings.")
    return files.find_run(word)


def _pairs(old: Mapping[str, Any], new: Mapping[str, Any]) -> Pairs:
    return {key: (old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def _versions(folder: Path) -> dict[str, Any]:
    summary = files.read_summary(folder) or {}
    held = {f"hash of {name}": value for name, value in (summary.get("live_hashes") or {}).items()}
    return held | dict(summary.get("versions") or {}) | {key: summary.get(key) for key in _OF_THE_MACHINE}


def _gaps(folder: Path, record: CodeRecord | None) -> Iterator[str]:
    if record is None:
        yield f"{folder} has no record of its code, which runs of rlexp 0.2 lack. It cannot be compared."
    elif record.since_step:
        yield f"{folder} has a record of its code only from step {record.since_step:,}."


def _changes(*runs: tuple[Path, list[Version]]) -> Iterator[str]:
    (first, old), (second, new) = runs
    if [version.sha256 for version in old] == [version.sha256 for version in new]:
        return
    for folder, versions in runs:
        if len(versions) > 1:
            yield f"{folder} changed it at step {', '.join(f'{version.step:,}' for version in versions[1:])}"
    if not (old and new):
        yield f"imported only by {first if old else second}"
        return
    # The latest pair that differs: where both ended on the same code, one of them began on other code.
    pairs = [(a, b) for a in reversed(old) for b in reversed(new) if a.sha256 != b.sha256]
    before, after = copy_of(first, pairs[0][0]), copy_of(second, pairs[0][1])
    if before is None or after is None:
        hashes = " → ".join(version.sha256[:12] for version in pairs[0])
        yield f"its hash is {hashes}, and {first if before is None else second} has no copy of it"
        return
    was, now = (decode(path.read_bytes()).splitlines() for path in (before, after))
    old_name, new_name = (
        str(folder / str(version.copy)) for folder, version in zip((first, second), pairs[0], strict=True)
    )
    lines = list(difflib.unified_diff(was, now, old_name, new_name, lineterm=""))
    yield from lines or ["its hashes differ, but its lines do not"]


def _arrows(pairs: Pairs) -> list[str]:
    width = max(map(len, pairs), default=0)
    texts = {key: ["unset" if value is None else shown(value, 17) for value in pair] for key, pair in pairs.items()}
    return [f"{key:<{width}}  {old} → {new}" for key, (old, new) in texts.items()]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
