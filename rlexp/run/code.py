"""`code.json` and `code/`: which of the user's own modules made a run, and a copy of them."""

import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self

from rlexp.core import own_code
from rlexp.core.errors import some
from rlexp.core.files import require_format, write_json

if TYPE_CHECKING:  # it loads PyTorch, which reading a record does without
    from rlexp.core.progress import Progress

log = logging.getLogger(__name__)

FILE_NAME, COPIES = "code.json", "code"
FORMAT = 1

Hashes = Mapping[str, list[str]]
"""Each module's versions, in the order of their use."""


@dataclass(frozen=True)
class Version:
    sha256: str
    step: int  # the run did not have it before this
    update: int  # on a data set
    copy: str | None  # inside the run's folder


@dataclass
class CodeRecord:
    since_step: int = 0  # above 0 if the run began under a release that kept no record
    modules: dict[str, list[Version]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None if there is none that can be read."""
        try:
            content = json.loads((folder / FILE_NAME).read_bytes())
            require_format(folder / FILE_NAME, content["format"], FORMAT)
            modules = {name: [Version(**each) for each in many] for name, many in content["modules"].items() if many}
            return cls(int(content["since_step"]), modules)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format": FORMAT} | asdict(self))

    @property
    def hashes(self) -> dict[str, list[str]]:
        return {name: [version.sha256 for version in versions] for name, versions in self.modules.items()}


def copy_of(folder: Path, version: Version) -> Path | None:
    """Never a file outside the folder of copies, whatever the record says."""
    path = (folder / str(version.copy)).resolve()
    return path if path.is_relative_to(folder.resolve() / COPIES) and path.is_file() else None


def edited_since(hashes: Hashes) -> list[str]:
    """The modules whose files here are not those that the run last had. Nothing is imported."""
    edited = []
    for name, versions in hashes.items():
        path = next(filter(os.path.isfile, (os.path.join(root, name) for root in (*sys.path, os.getcwd()))), None)
        with suppress(OSError):
            if path is not None and own_code.source_of(name, Path(path).read_bytes()).sha256 != versions[-1]:
                edited.append(name)
    return edited


def differences(runs: Mapping[Path, Hashes]) -> Iterator[tuple[str, list[list[Path]]]]:
    """Each module that is not the same in all the runs that imported it, with the runs that agree on it."""
    found: dict[str, dict[tuple[str, ...], list[Path]]] = {}
    for folder, hashes in runs.items():
        for name, versions in hashes.items():
            found.setdefault(name, {}).setdefault(tuple(versions), []).append(folder)
    yield from ((name, list(camps.values())) for name, camps in sorted(found.items()) if len(camps) > 1)


class Recorder:
    """Keeps the record of a run in progress, since a module may be imported at any step."""

    def __init__(self, folder: Path, progress: "Progress", most_bytes: float) -> None:
        self._folder, self._progress, self._room = folder, progress, most_bytes
        self._imports, self._copies = own_code.Imports(), most_bytes > 0
        self._record = CodeRecord.read(folder) or CodeRecord(progress.steps)
        self._is_written, self._last_look = False, (progress.steps, progress.offline_updates)

    def begin(self) -> None:
        """Code that came in after the checkpoint has left no trace in the run that goes on from it."""
        kept: dict[str, list[Version]] = {}
        for name, versions in self._record.modules.items():
            for version in versions:
                copy = copy_of(self._folder, version)
                if (version.step, version.update) < self._last_look:
                    kept[name] = [*kept.get(name, []), version]
                    self._room -= copy.stat().st_size if copy else 0
                elif copy and not any(version.copy == earlier.copy for earlier in kept.get(name, [])):
                    copy.unlink()
        self._record = CodeRecord(min(self._record.since_step, self._progress.steps), kept)
        self.look()

    def look(self, thorough: bool = False) -> None:
        """A failure to write is no reason to stop training, and the next look tries again."""
        if news := self._imports.news(thorough):
            self._add(news)
        self._last_look = self._progress.steps, self._progress.offline_updates
        if not self._is_written:
            with suppress(OSError):
                self._record.write(self._folder)
                self._is_written = True

    def _add(self, sources: Iterable[own_code.Source]) -> None:
        modules, changed, uncopied = self._record.modules, [], []
        for source in sorted(sources, key=lambda source: len(source.text or b"")):
            versions = modules.setdefault(source.name, [])
            if versions and versions[-1].sha256 == source.sha256:
                continue
            changed += [source.name] if versions else []
            copy = self._copy(source)
            uncopied += [source.name] if copy is None and source.text is not None else []
            versions.append(Version(source.sha256, *self._last_look, copy))
        self._record.modules, self._is_written = dict(sorted(modules.items())), False
        if changed:
            log.warning(
                f"{some(changed, 8)} changed since this run first imported it, so the run now mixes two versions of "
                f"the code. {FILE_NAME} lists both. Start a new run if the change affects results."
            )
        if uncopied and self._copies:
            log.info(f"{FILE_NAME} has only the hash of {some(uncopied)}. log.code_megabytes limits the copies.")

    def _copy(self, source: own_code.Source) -> str | None:
        """No file is overwritten, so a second version has its hash in its name."""
        if source.text is None or not self._copies or len(source.text) > self._room:
            return None
        first = PurePosixPath(COPIES, source.name)
        for name in (first, first.with_suffix(f".{source.sha256[:8]}.py")):
            with suppress(OSError):
                if not (path := self._folder / name).exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(source.text)
                if path.read_bytes() == source.text:
                    self._room -= len(source.text)
                    return str(name)
        return None


def note_on_edits(folder: Path) -> str | None:
    """A sentence about a finished run, if the code here is no longer its own."""
    record = CodeRecord.read(folder)
    if edited := edited_since(record.hashes) if record else []:
        return f"{some(edited, 8)} changed after this run was trained. The run's {COPIES}/ has the earlier code."
    return None
