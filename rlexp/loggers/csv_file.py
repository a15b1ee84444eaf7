"""`progress.csv`: every metric, with one header however late a column first appears."""

import csv
import io
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rlexp.core.files import flush_to_disk, replacing
from rlexp.core.state import Saved, Stateful
from rlexp.loggers.logger import OFFLINE_UPDATES, STEPS, Output, Row, RunInfo

log = logging.getLogger(__name__)

FILE_NAME = "progress.csv"


class CsvOutput(Output, Stateful):
    """A row that cannot be written, on a full disk say, waits for the next chance."""

    name = "csv"
    saved = Saved(written="_written", columns="_columns", waiting="_waiting", last="_last")

    def __init__(self) -> None:
        self._columns = [STEPS]
        self._written = 0
        self._waiting: list[dict[str, str]] = []
        self._last: dict[str, str] = {}
        self._file_is_current = False

    def open(self, run: RunInfo) -> None:
        self.path = run.folder / FILE_NAME
        expected = self._written + len(self._waiting)
        with suppress(OSError):
            self._flush()  # on a resume, this drops the rows that came after the checkpoint
            if self._written < expected:
                self._last = {}
                log.warning(f"{self.path} has lost {expected - self._written:,} of its rows, and goes on without them.")

    def write(self, row: Row, x: int) -> None:
        cells = {_text(key): _text(value) if isinstance(value, str) else repr(value) for key, value in row.items()}
        same_place = all(cells.get(counter) == self._last.get(counter) for counter in (STEPS, OFFLINE_UPDATES))
        if STEPS in cells and same_place:  # a run resumed only to end where it stood
            cells = self._last | cells
            self._drop_last_row()
        self._waiting.append(cells)
        self._last = cells
        if new := sorted(set(cells) - set(self._columns)):
            self._columns, self._file_is_current = self._columns + new, False
        self._flush()

    def _drop_last_row(self) -> None:
        if self._waiting:
            self._waiting.pop()
        else:
            self._written, self._file_is_current = self._written - 1, False

    def sync(self) -> None:
        """Make sure that the rows a checkpoint counts on would survive a power cut."""
        if self.path.exists():
            flush_to_disk(self.path)

    def close(self, summary: Mapping[str, Any], exit_code: int) -> None:
        self._flush()

    def _flush(self) -> None:
        appending, self._file_is_current = self._file_is_current, False  # until the write has succeeded
        if appending:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                self._write(file, self._waiting)
            self._written += len(self._waiting)
        else:
            with replacing(self.path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(self._columns)
                count = self._write(file, chain(islice(read_rows(self.path), self._written), self._waiting))
            self._written = count
        self._waiting, self._file_is_current = [], True

    def _write(self, file: io.TextIOBase, rows: Iterable[Mapping[str, str]]) -> int:
        writer, count = csv.DictWriter(file, self._columns, extrasaction="ignore", lineterminator="\n"), 0
        for row in rows:
            writer.writerow(row)
            count += 1
        return count


def read_rows(path: Path) -> Iterator[dict[str, str]]:
    if path.exists():
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            yield from csv.DictReader(file)


def _text(value: str) -> str:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
