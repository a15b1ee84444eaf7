"""Many runs as one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rlexp.commands.report import source_named
from rlexp.study.report.runs import Run, read_runs

_FIRST = ("folder", "status", "algo", "env", "seed", "steps", "test_return_mean", "best_eval_return_mean", "problem")


def load_runs(folders: Sequence[str]) -> pd.DataFrame:
    """A run that did not finish has its row too, with the reason as its `problem`."""
    finished, left_out = read_runs(list(map(source_named, folders)), columns=())
    rows = [_row(run.folder, run, "finished", run.progress_fault) for run in finished]
    rows += [_row(entry.folder, entry.run, entry.state, entry.reason) for entry in left_out]
    table = pd.DataFrame(sorted(rows, key=lambda row: row["folder"]))
    return table.reindex(columns=[*_FIRST, *(name for name in table if name not in _FIRST)])


def _row(folder: Path, run: Run | None, status: str, problem: str | None) -> dict[str, Any]:
    """Where a setting and the summary have the same name, as `steps` does, the summary tells what happened."""
    known = {} if run is None else run.config | run.summary
    kept = {
        key: value
        for key, value in known.items()
        if key != "format" and not key.startswith(("graphs.", "live_hashes."))
    }
    return {"status": status} | kept | {"folder": folder, "problem": problem}
