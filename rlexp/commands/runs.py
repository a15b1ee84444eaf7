"""Listing runs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlexp.core.errors import RequestError, suggest
from rlexp.run import folder as files
from rlexp.study.finding import folder_named
from rlexp.study.overview import STATUSES, Overview, survey


def runs(folders: Sequence[str], status: object = None, tags: object = None) -> Overview:
    """Those with one of these statuses, and with all of these tags."""
    statuses, wanted = _listed(status), set(_listed(tags))
    for unknown in (word for word in statuses if word not in STATUSES):
        raise RequestError(f"There is no status {unknown}.{suggest(unknown, STATUSES)} Use: {', '.join(STATUSES)}.")
    overview = survey(list(map(folder_named, folders)) or _started_from_here())
    kept = [each for each in overview.entries if each.status in (statuses or STATUSES) and wanted <= set(each.tags)]
    return replace(overview, entries=kept)


def _listed(value: object) -> list[str]:
    return [] if value is None else list(map(str, value)) if isinstance(value, list | tuple | set) else [str(value)]


def _started_from_here() -> list[Path]:
    """The current folder may hold anything, at any depth, so only `outputs` is searched throughout."""

    def is_ours(folder: Path) -> bool:
        names = [
            name for name in (files.CONFIG, files.SUMMARY, files.SWEEP, files.SEARCH) if os.path.exists(folder / name)
        ]
        return (
            folder == files.OUTPUTS or files.SWEEP in names or files.SEARCH in names or files.holds_a_run(folder, names)
        )

    return [Path()] if is_ours(Path()) else sorted(filter(is_ours, Path().iterdir()))
