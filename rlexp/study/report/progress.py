"""Reading `progress.csv`, as rlexp wrote it or as a spreadsheet saved it again."""

import io
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from rlexp.core.text import UnreadableError, decode

FILE_NAME = "progress.csv"
STEPS, SECONDS = "time/total_timesteps", "time/time_elapsed"


def read_progress(path: Path, wanted: Collection[str]) -> tuple[list[str], dict[str, np.ndarray]]:
    """The name of every column, and those asked for, in order of steps and with NaN where a row has no value."""
    import pandas as pd

    try:
        text = decode(path.read_bytes())
        if not (header := re.search(f"^.*{STEPS}.*", text, re.MULTILINE)):
            raise UnreadableError(f"has no {STEPS} column; restore its header, and save it as CSV")
        body, separator = io.StringIO(text[header.start() :]), max(",;\t|", key=header[0].count)
        table = pd.read_csv(body, sep=separator, dtype=str, skipinitialspace=True)
        cells = table.rename(columns=str.strip).dropna(how="all").filter({STEPS, SECONDS, *wanted}).fillna("nan")
        # Metrics are written in full, so some number shows by its length that its comma cannot separate thousands.
        has_commas = table.stack().str.fullmatch(r"-?[\d.]+,(\d\d?|\d{4,})([eE].*)?").any()
        numbers = cells.replace({rf"[\s'{'.' if has_commas else ','}](?=\d{{3}}\b)": ""}, regex=True)
        numbers = numbers.replace(",", ".", regex=True).map(float).sort_values(STEPS, kind="stable")
    except (OSError, ValueError, KeyError) as error:
        raise UnreadableError(f"cannot be read ({str(error).strip()}); mend it, or restore it from a copy") from error
    if twice := [name for name in numbers if f"{name}.1" in table]:  # as pandas renames the second
        raise UnreadableError(f"has two columns named {twice[0]}; remove one")
    if len(odd := cells[STEPS][numbers[STEPS] % 1 != 0]):
        raise UnreadableError(f"has {odd.iloc[0]!r} as {STEPS}, not a whole number; mend it")
    return list(table.columns.str.strip()), {name: numbers[name].to_numpy(float) for name in numbers}
