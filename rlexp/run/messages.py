"""Sending rlexp's own messages to the terminal and to `run.log`."""

import contextlib
import logging
from pathlib import Path
from typing import Self


class Messages(logging.Handler):
    """What is said before the run has a folder is held, and written once it has one."""

    def __init__(self, terminal: logging.Handler) -> None:
        super().__init__(logging.DEBUG)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._logger, self._terminal = logging.getLogger("rlexp"), terminal
        self._path: Path | None = None
        self._held: list[str] = []

    def __enter__(self) -> Self:
        self._before = self._logger.level, self._logger.propagate
        self._logger.setLevel(logging.DEBUG)
        self._logger.propagate = False
        for handler in (self, self._terminal):
            self._logger.addHandler(handler)
        return self

    def also_write_to(self, path: Path) -> None:
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        self._held.append(self.format(record) + "\n")
        if self._path is not None:
            with (
                contextlib.suppress(OSError),
                self._path.open("a", encoding="utf-8", errors="backslashreplace") as file,
            ):
                file.writelines(self._held)
            self._held.clear()

    def __exit__(self, *exception: object) -> None:
        for handler in (self, self._terminal):
            self._logger.removeHandler(handler)
        self._logger.setLevel(self._before[0])
        self._logger.propagate = self._before[1]
