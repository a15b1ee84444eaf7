"""Finding the runs, sweeps and searches in folders, at any depth."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlexp.core.errors import RequestError
from rlexp.run import folder as files


@dataclass
class Found:
    runs: list[Path] = field(default_factory=list)
    studies: list[Path] = field(default_factory=list)  # the folders of sweeps and searches


def folder_named(word: str) -> Path:
    """`latest` is the last run started from here, with the rest of its sweep or search."""
    path = Path(word).expanduser()
    if word == "latest" and not path.exists():
        return study_of(run := files.find_run(word)) or run
    if not path.is_dir():
        raise RequestError(f"{path} {'is a file' if path.exists() else 'does not exist'}. Name a folder of runs.")
    return path


def study_of(run: Path) -> Path | None:
    """The sweep or search that it is a job of."""
    above = run.parents if len(run.parents) >= 3 and ".." not in run.parts else run.resolve().parents
    for depth, name in ((0, files.SWEEP), (2, files.SEARCH)):
        if depth < len(above) and (above[depth] / name).exists():
            return above[depth].relative_to(Path.cwd()) if above[depth].is_relative_to(Path.cwd()) else above[depth]
    return None


def walk(
    roots: Sequence[Path], follow_links: bool = True, unreadable: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, Path, list[str]]]:
    """Each folder once, with its root and the names of its files, however many roots or links lead to it."""
    seen = set()
    for root in roots:
        for place, children, names in os.walk(root, onerror=unreadable, followlinks=follow_links):
            folder, status = Path(place), os.stat(place)
            if (identity := (status.st_dev, status.st_ino)) in seen:
                children.clear()
                continue
            seen.add(identity)
            skipped = files.SUBFOLDERS if files.holds_a_run(folder, names) else ("__pycache__",)
            children[:] = sorted(name for name in children if name not in skipped and not name.startswith("."))
            yield root, folder, names


def find_runs(roots: Sequence[Path], follow_links: bool = True) -> Found:
    found = Found()
    for _, folder, names in walk(roots, follow_links):
        found.runs += [folder] if files.holds_a_run(folder, names) else []
        found.studies += [folder] if files.SWEEP in names or files.SEARCH in names else []
    return found
