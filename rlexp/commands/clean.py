"""Removing the checkpoints of finished runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlexp.core.errors import RequestError, RunError, os_errors_as
from rlexp.run import folder as files
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.policy_file import PolicyFile
from rlexp.study.finding import find_runs, folder_named, study_of


@dataclass
class Cleaning:
    going: dict[Path, dict[Path, int]] = field(default_factory=dict)  # by run: each checkpoint, with its size
    spared: dict[Path, str] = field(default_factory=dict)  # runs that keep theirs, with the reason

    @property
    def bytes(self) -> int:
        return sum(sum(sizes.values()) for sizes in self.going.values())

    def carry_out(self) -> None:
        """Each run is looked at again under its lock, since the user may have taken any time to answer."""
        for run, checkpoints in list(self.going.items()):
            try:
                with files.claimed(run):
                    reason = _reason_to_spare(run, is_claimed=False)
                    with os_errors_as(RunError, f"Cannot remove a checkpoint of {run}"):
                        for path in () if reason else checkpoints:
                            path.unlink(missing_ok=True)
            except RequestError as error:
                reason = "running" if files.is_claimed(run) else str(error)
            if reason:
                self.spared[run] = reason
                del self.going[run]


def plan_cleaning(folders: Sequence[str]) -> Cleaning:
    """Links to other folders are not followed, so nothing goes that is outside those that were named."""
    if not folders:
        raise RequestError("Name a folder of runs, as in `rlexp clean outputs`.")
    cleaning = Cleaning()
    for run in find_runs(list(map(folder_named, folders)), follow_links=False).runs:
        if not (paths := (checkpoints := Checkpoints(run)).oldest_first()):
            continue
        if reason := _reason_to_spare(run, files.is_claimed(run)):
            cleaning.spared[run] = reason
        elif checkpoints.folder.is_symlink():
            cleaning.spared[run] = "its checkpoints folder is a link"
        else:
            cleaning.going[run] = {path: path.lstat().st_size for path in paths}
    return cleaning


def _reason_to_spare(run: Path, is_claimed: bool) -> str | None:
    if is_claimed:
        return "running"
    try:
        if (files.read_summary(run) or {}).get("status") != "finished":
            return "not finished"
    except RequestError:
        return "written by a newer rlexp"
    if (study := study_of(run)) is not None and files.is_claimed(study):  # which may be about to extend it
        return "its sweep or search is running"
    try:
        PolicyFile.read(run / files.FINAL_POLICY)
    except RequestError:  # then a checkpoint is the only copy of its policy
        return f"its {files.FINAL_POLICY} is missing or damaged"
    return None
