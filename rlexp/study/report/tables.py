"""The tables as text: cells for the terminal and the page, and CSV files with every digit."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len

from rlexp.core.errors import some
from rlexp.study.report.comparison import Comparison, Reaching, Row, Table
from rlexp.study.report.figures import Figure
from rlexp.study.report.wording import counted, interval, number, printable

GROUP_COLUMN = 1
AGGREGATE_TITLES = {"iqm": "IQM", "mean": "Mean", "median": "Median", "optimality_gap": "Optimality gap"}
_MOST_ROWS, _MOST_TABLES, _WIDEST_LABEL = 20, 7, 44
_CSV_HEADER = (
    "environment,number,group,metric,seeds,runs,left_out,iqm,iqm_low,iqm_high,"
    "p_best_beats_it,p_low,p_high,threshold,reached,reached_of,steps_to_threshold,seconds_to_threshold,"
    "updates_to_threshold,mean,mean_low,mean_high,median,median_low,median_high,"
    "optimality_gap,optimality_gap_low,optimality_gap_high,scored_by"
)


def cells(comparison: Comparison, table: Table) -> list[list[str]]:
    """The header, then a row for each group. A column with nothing to say is dropped."""
    header = ["#", "group", "seeds", "left out", "IQM", "95% interval", f"P(#{table.rows[0].group.number} beats it)"]
    if table.threshold is not None:
        header += [f"reached {table.threshold:g}", "median steps", "median updates", "median seconds"]
    metrics = comparison.metrics
    body = [
        [*_row_cells(table, row), metrics.scored_by(row.all_runs) * metrics.has_unlike_scores] for row in table.rows
    ]
    kept = [column for column in range(len(header) + 1) if any(row[column] for row in body)]
    return [[row[column] for column in kept] for row in [[*header, "scored by"], *body]]


def aggregate_cells(table: Table) -> list[list[str]]:
    """The header, then each group's aggregates other than the IQM."""
    rows = [["#", "group", *(AGGREGATE_TITLES[name].lower() for name in list(table.rows[0].aggregates)[1:])]]
    for row in table.rows:
        estimates = list(row.aggregates.values())[1:]
        texts = [f"{number(each.value, (each.low, each.high))} {interval(each)}".strip() for each in estimates]
        rows.append([str(row.group.number), row.group.label, *texts])
    return rows


def seeds_cell(row: Row) -> str:
    return "-".join(map(str, sorted({min(row.seeds), max(row.seeds)})))


def _row_cells(table: Table, row: Row) -> list[str]:
    chance = table.beats.get((table.rows[0], row))
    return [
        str(row.group.number),
        row.group.label,
        seeds_cell(row),
        str(row.left_out or ""),
        number(row.iqm.value, (row.iqm.low, row.iqm.high)),
        interval(row.iqm),
        f"{chance.value:.2f} {interval(chance, probability=True)}".strip() if chance else "",
        *([] if row.reaching is None else reaching_cells(row.reaching)),
    ]


def reaching_cells(reaching: Reaching) -> list[str]:
    steps, updates = (f"{count:,.0f}" if math.isfinite(count) else "" for count in (reaching.steps, reaching.updates))
    medians = {"steps": steps, "updates": updates, "seconds": number(reaching.seconds)}
    texts = ["not reached" if math.isinf(getattr(reaching, name)) else text for name, text in medians.items()]
    return [f"{reaching.reached} of {reaching.runs}", *texts]


def other_tools_scores(comparison: Comparison) -> list[str]:
    """A line for each group that rlexp did not train, which says where its scores come from."""
    lines = []
    for group in (group for group in comparison.groups if group.tool and group.runs):
        runs = [run for runs in group.runs.values() for run in runs]
        sources = [(run, comparison.metrics.score_source(run)) for run in runs]
        origins = (run.logged[name].origin if name in run.logged else "" for run, name in sources)
        lines.append(printable(f"{group.label} is scored by {some(origins, 3, '; or ') or f'its {sources[0][1]}'}."))
    return lines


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
        lines += ["", heading(comparison, table), *_aligned(cells(comparison, table)[: _MOST_ROWS + 1])]
        lines += _more(len(table.rows) - _MOST_ROWS, "group")
        if table.normalisation:
            lines += ["", *_aligned(aggregate_cells(table)[: _MOST_ROWS + 1]), f"  {table.normalisation.explanation}"]
    lines += _more(len(comparison.tables) - _MOST_TABLES, "environment")
    if others := other_tools_scores(comparison):
        lines += ["", *others[:_MOST_ROWS], *_more(len(others) - _MOST_ROWS, "such line")]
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
    columns = _CSV_HEADER.split(",")
    records = (_record(comparison, table, row) for table in comparison.tables for row in table.rows)
    return _csv([columns, *([record.get(column, "") for column in columns] for record in records)])


def _record(comparison: Comparison, table: Table, row: Row) -> dict[str, object]:
    metrics = comparison.metrics
    sources = " or ".join(dict.fromkeys(printable(metrics.score_source(run)) for run in row.all_runs))
    record: dict[str, object] = {
        "environment": "pooled" if table.normalisation else table.title,
        "number": row.group.number,
        "group": row.group.label,
        "metric": f"{'normalised ' * bool(table.normalisation)}{sources}",
        "seeds": min(row.seeds),
        "runs": len(row.all_runs),
        "left_out": row.left_out,
        "scored_by": metrics.scored_by(row.all_runs),
    }
    for name, estimate in row.aggregates.items():
        record |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    if chance := table.beats.get((table.rows[0], row)):
        record |= {"p_best_beats_it": chance.value, "p_low": chance.low, "p_high": chance.high}
    if reaching := row.reaching:
        record |= {"threshold": table.threshold, "reached": reaching.reached, "reached_of": reaching.runs}
        record |= {f"{name}_to_threshold": getattr(reaching, name) for name in ("steps", "seconds", "updates")}
    return record


def curves_text(figures: Sequence[Figure]) -> str:
    """Every point of every line that the figures draw."""
    rows: list[Sequence[object]] = [("figure", "environment", "group", "x_axis", "x", "y_axis", "y", "low", "high")]
    for name, panel in ((figure.name, panel) for figure in figures for panel in figure.panels if panel.has_lines):
        for series in panel.series:
            names = name, panel.title, series.style.full_name, panel.x_label
            points = zip(*(each.tolist() for each in (series.x, series.y, series.low, series.high)), strict=True)
            rows += [(*names, x, panel.y_label, *values) for x, *values in points]
    return _csv(rows)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    # Without a byte-order mark, Excel garbles accents.
    return "\ufeff" * (not text.getvalue().isascii()) + text.getvalue()


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value
