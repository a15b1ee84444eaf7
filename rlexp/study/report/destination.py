"""Where a report goes. It replaces what an earlier report wrote, if that is unchanged, and nothing else."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rlexp.core.errors import RequestError, os_errors_as
from rlexp.core.files import PARTIAL_SUFFIX, write_json


@dataclass(frozen=True)
class Destination:
    page: Path

    @classmethod
    def of(cls, out: Path) -> "Destination":
        """`out` is the page's name, or a folder for `report.html`."""
        if out.suffix.lower() in (".html", ".htm") and not out.is_dir():
            return cls(out)
        if not out.is_dir() and (out.exists() or out.suffix.lower() in (".csv", ".tex", ".pdf", ".png")):
            raise RequestError(
                f"out={out} must be a folder or an .html file. The CSV and the figures go beside the page."
            )
        return cls(out / "report.html")

    @property
    def table(self) -> Path:
        return self.page.with_suffix(".csv")

    @property
    def latex(self) -> Path:
        return self.page.with_suffix(".tex")

    @property
    def curves(self) -> Path:
        return self.page.with_name("curves.csv" if self.page.stem == "report" else f"{self.page.stem}_curves.csv")

    @property
    def figures(self) -> Path:
        return self.page.with_name(f"{self.page.stem}_figures")

    @property
    def _record(self) -> Path:
        """The digests of the files that earlier reports wrote."""
        return self.page.with_name(f".{self.page.stem}.digests.json")

    @contextmanager
    def staged(self) -> Iterator["Destination"]:
        """Yield a hidden place to write to. Its files move into place only when all of them can."""
        scratch = self.page.with_name(f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
        with os_errors_as(
            RequestError, f"Cannot write the report in {scratch.parent}", "Choose another place with out=."
        ):
            try:
                draft = Destination(scratch / self.page.name)
                draft.figures.mkdir(parents=True)
                yield draft
                self._take_over(draft)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def _files(self) -> list[Path]:
        figures = sorted(self.figures.iterdir()) if self.figures.is_dir() else []
        return [path for path in (*figures, self.table, self.latex, self.curves, self.page) if os.path.lexists(path)]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.page.parent).as_posix()

    def _take_over(self, draft: "Destination") -> None:
        recorded = self._recorded()
        present = {self._name(path): _fingerprint(self._name(path), path) for path in self._files()}
        new = {draft._name(path): _fingerprint(draft._name(path), path) for path in draft._files()}
        ours = {name: mark for name, mark in present.items() if mark in recorded or mark == new.get(name)}
        for name in new:
            if name in present and name not in ours:
                raise RequestError(
                    f"{self.page.parent / name} was not written by an earlier report, or has been changed since, so "
                    "nothing was written. Move it away, or choose another place with out=."
                )
        self.figures.mkdir(exist_ok=True)
        # Old and new alike are recorded first, so that being killed among the moves leaves no file disowned.
        write_json(self._record, {"rlexp_report": sorted({*ours.values(), *new.values()})})
        for name in new:
            os.replace(draft.page.parent / name, self.page.parent / name)
        for name in ours.keys() - new.keys():
            (self.page.parent / name).unlink()

    def _recorded(self) -> set[str]:
        try:
            return set(json.loads(self._record.read_bytes())["rlexp_report"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return set()


def _fingerprint(name: str, path: Path) -> str:
    """With the name in it, so that the user's copy of a figure is not taken for ours."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {name}"
