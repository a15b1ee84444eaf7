"""The tables as text: cells for the terminal and the page, and a CSV file with every digit."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rich.cells import cell_len

from rlexp.study.report.comparison import Comparison, Reaching, Row, Table
from rlexp.study.report.wording import counted, interval, number, printable

GROUP_COLUMN = 1
_MOST_ROWS, _MOST_TABLES, _WIDEST_LABEL = 20, 7, 44
_CSV_HEADER = (
    "environment,number,group,metric,seeds,runs,left_out,iqm,iqm_low,iqm_high,"
    "p_best_beats_it,p_low,p_high,threshold,reached,reached_of,steps_to_threshold,seconds_to_threshold"
)


def cells(table: Table) -> list[list[str]]:
    """The header, then a row for each group. A column with nothing to say is dropped."""
    header = ["#", "group", "seeds", "left out", "IQM", "95% interval", f"P(#{table.rows[0].group.number} beats it)"]
    header += [] if table.threshold is None else [f"reached {table.threshold:g}", "median steps", "median seconds"]
    body = [_row_cells(table, row) for row in table.rows]
    kept = [column for column in range(len(header)) if any(row[column] for row in body)]
    return [[row[column] for column in kept] for row in [header, *body]]


def _row_cells(table: Table, row: Row) -> list[str]:
    fewest, most = min(row.seeds), max(row.seeds)
    chance = table.beats.get((table.rows[0], row))
    return [
        str(row.group.number),
        row.group.label,
        str(most) if fewest == most else f"{fewest}-{most}",
        str(row.left_out or ""),
        number(row.iqm.value, (row.iqm.low, row.iqm.high)),
        interval(row.iqm),
        f"{chance.value:.2f} {interval(chance, probability=True)}".strip() if chance else "",
        *([] if row.reaching is None else _reaching_cells(row.reaching)),
    ]


def _reaching_cells(reaching: Reaching) -> list[str]:
    steps = f"{reaching.steps:,.0f}" if math.isfinite(reaching.steps) else ""
    never = "not reached" if math.isinf(reaching.steps) else ""
    return [f"{reaching.reached} of {reaching.runs}", steps or never, number(reaching.seconds) or never]


def heading(comparison: Comparison, table: Table) -> str:
    lower = comparison.metrics.sign < 0 and table.normalisation is None
    return f"{table.title}: {comparison.score_title(table)}{', lower is better' * lower}"


def overview(comparison: Comparison) -> str:
    groups = sum(bool(group.runs) for group in comparison.groups)
    states = Counter(entry.state for entry in comparison.left_out)
    absent = ", ".join(f"{count:,} {state}" for state, count in states.items())
    return (
        f"{counted(len(comparison.runs), 'run')} in {counted(groups, 'group')} "
        f"on {counted(len(comparison.environments), 'environment')}." + (f" Left out: {absent}." if absent else "")
    )


def terminal_text(comparison: Comparison, warnings: list[str]) -> str:
    lines = [overview(comparison)]
    for table in comparison.tables[:_MOST_TABLES]:
        lines += ["", heading(comparison, table), *_aligned(cells(table)[: _MOST_ROWS + 1])]
        lines += _more(len(table.rows) - _MOST_ROWS, "group")
        lines += [f"  {table.normalisation.explanation}"] if table.normalisation else []
    lines += _more(len(comparison.tables) - _MOST_TABLES, "environment")
    if comparison.left_out:
        lines += ["", "Left out:"]
        for (state, reason), alike in groupby(comparison.left_out[:_MOST_ROWS], lambda e: (e.state, e.reason)):
            lines += [*(printable(f"  {entry.folder}") for entry in alike), printable(f"    {state}: {reason}")]
        lines += _more(len(comparison.left_out) - _MOST_ROWS, "run")
    if warnings:
        lines += ["", *(f"Warning: {warning}" for warning in warnings)]
    return "\n".join(lines)


def _more(count: int, noun: str) -> list[str]:
    return [f"  The page has {counted(count, f'more {noun}')}."] if count > 0 else []


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """Long labels go last, where they cannot push the numbers off the screen."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gap + cell for gap, cell in zip(gaps, row, strict=True)]
        padded[GROUP_COLUMN] = row[GROUP_COLUMN] + gaps[GROUP_COLUMN]
        if widths[GROUP_COLUMN] > _WIDEST_LABEL:
            padded.append(padded.pop(GROUP_COLUMN))
        yield f"  {'  '.join(padded)}".rstrip()


def csv_text(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns := _CSV_HEADER.split(","))
    for table in comparison.tables:
        for row in table.rows:
            values: list[object] = ["pooled" if table.normalisation else table.title, row.group.number, row.group.label]
            values += [f"{'normalised ' * bool(table.normalisation)}{printable(comparison.metrics.score_name)}"]
            values += [min(row.seeds), sum(map(len, row.strata)), row.left_out]
            values += [row.iqm.value, row.iqm.low, row.iqm.high]
            chance = table.beats.get((table.rows[0], row))
            values += [chance.value, chance.low, chance.high] if chance else [""] * 3
            if reaching := row.reaching:
                values += [table.threshold, reaching.reached, reaching.runs, reaching.steps, reaching.seconds]
            writer.writerow([*map(_csv_cell, values), *[""] * (len(columns) - len(values))])
    return text.getvalue()


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value
