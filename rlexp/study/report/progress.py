"""Reading `progress.csv`, as rlexp or Stable-Baselines3 wrote it, or as a spreadsheet saved it again."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from rlexp.core.text import UnreadableError, decode
from rlexp.study.report.records import AXES, STEPS
from rlexp.study.report.sheet import Sheet

FILE_NAME = "progress.csv"


def read_progress(path: Path, wanted: Collection[str]) -> tuple[list[str], dict[str, np.ndarray]]:
    """The name of every column, and those of numbers, in order of steps and with NaN where a row has no value.

    Text in a column is a fault only if that column is wanted.
    """
    try:
        sheet = Sheet.find(decode(path.read_bytes()), lambda headings: STEPS in headings)
    except OSError as error:
        raise UnreadableError(f"cannot be read ({error.strerror}); restore it from a copy") from error
    if sheet is None:
        raise UnreadableError(f"has no {STEPS} column; restore its header, and save it as CSV")
    columns = {}
    for name in filter(None, sheet.headings):
        try:
            columns[name] = sheet.numbers(name, whole=name == STEPS)
        except UnreadableError:
            if name in wanted or name in AXES:
                raise
    order = np.argsort(columns[STEPS], kind="stable")[: np.isfinite(columns[STEPS]).sum()]
    return sheet.headings, {name: values[order] for name, values in columns.items()}
