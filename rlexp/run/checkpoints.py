"""Checkpoints: each one file, which appears in `checkpoints/` only when it is whole."""

import logging
import re
from pathlib import Path

from rlexp.core.archive import DamagedFileError, read_archive, write_archive
from rlexp.core.errors import RequestError
from rlexp.core.state import Tree

log = logging.getLogger(__name__)

FORMAT = 1
_NAME = re.compile(r"step-(\d+)(?:-update-(\d+))?\.safetensors")


def read_checkpoint(path: Path) -> Tree:
    return read_archive(path, "checkpoint", FORMAT)


class Checkpoints:
    def __init__(self, run_folder: Path) -> None:
        self._run_folder, self.folder = run_folder, run_folder / "checkpoints"

    def oldest_first(self) -> list[Path]:
        found = {path: _NAME.fullmatch(path.name) for path in self.folder.glob("*")}
        order = {path: (int(match[1]), int(match[2] or 0)) for path, match in found.items() if match}
        return sorted(order, key=order.__getitem__)

    def save(self, steps: int, state: Tree, keep: int, offline_updates: int = 0) -> None:
        """Older checkpoints go only once the new one is safely on disk. Raises `OSError`."""
        self.folder.mkdir(exist_ok=True)
        update = f"-update-{offline_updates:010d}" if offline_updates and not steps else ""
        path = self.folder / f"step-{steps:010d}{update}.safetensors"
        write_archive(path, "checkpoint", FORMAT, state, staging=self._run_folder)
        for old in self.oldest_first()[:-keep]:
            old.unlink()

    def load_newest(self) -> Tree | None:
        """The newest that is whole. Damaged newer ones are moved to `damaged/`, and nothing is deleted."""
        damaged: list[Path] = []
        for path in reversed(self.oldest_first()):
            try:
                state = read_checkpoint(path)
            except DamagedFileError as error:
                log.warning(f"{path} is damaged ({error.reason}). Trying the checkpoint before it.")
                damaged.append(path)
                continue
            for bad in damaged:
                (self._run_folder / "damaged").mkdir(exist_ok=True)
                bad.replace(self._run_folder / "damaged" / bad.name)
            return state
        if damaged:
            raise RequestError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a copy, "
                "or move them away to train this run again from its start."
            )
        return None
