"""Reading and comparing many runs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.api.calls import Location, config_dirs, path_of
from rlexp.core.errors import RequestError, suggest

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class ReportResult:
    page: Path
    figures: Path
    table: pd.DataFrame = field(repr=False)
    warnings: list[str]

    def _repr_html_(self) -> str:
        return str(self.table.dropna(axis=1, how="all").to_html(index=False))


def load_runs(*folders: Location) -> pd.DataFrame:
    """A row for each run in the folders, at any depth, with its summary and its settings as columns."""
    from rlexp.commands.load_runs import load_runs

    return load_runs(_named(folders))


def report(*folders: Location, config_dir: Location | None = None, **settings: Any) -> ReportResult:
    """Compare the runs in the folders, with the keys of `rlexp report`. It prints the table and writes the page."""
    import pandas as pd

    from rlexp.commands.report import KEYS, report
    from rlexp.study.report.tables import terminal_text

    for key in (key for key in settings if key not in KEYS):
        raise RequestError(f"Unknown key {key}.{suggest(key, KEYS)} rlexp.report takes: {', '.join(KEYS)}.")
    made = report(_named(folders), {**KEYS, **_plain(settings)}, config_dirs(config_dir))
    print(terminal_text(made.comparison, made.warnings), flush=True)
    made.write()
    place = made.destination
    table = pd.read_csv(place.table, encoding="utf-8-sig", dtype={"group": str})
    return ReportResult(place.page, place.figures, table, made.warnings)


def _named(folders: tuple[Location, ...]) -> list[str]:
    if not folders:
        raise RequestError('Name a folder of runs, such as "outputs".')
    return list(map(path_of, folders))


def _plain(value: Any) -> Any:
    """As the command line would give it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
