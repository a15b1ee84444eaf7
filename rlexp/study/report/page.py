"""`report.html`: one file, with Plotly inside it, that is forbidden to fetch anything."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from plotly.offline import get_plotlyjs

from rlexp.core.errors import some
from rlexp.core.version import VERSION
from rlexp.study.report import interactive, tables
from rlexp.study.report.comparison import LEADERS, Comparison, Table
from rlexp.study.report.explorer import explorer_data
from rlexp.study.report.figures import Figure, Style
from rlexp.study.report.settings import ALGO, differing_keys, short_key, short_value
from rlexp.study.report.wording import interval, number, printable

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_METHOD = (
    "IQM is the mean of the runs' scores without the lowest and the highest quarter. Its interval comes from "
    "resampling runs within each environment. P is the chance that one run of a group scores better than one run of "
    "another; where its interval holds 0.5, these runs do not show which is better."
)


def page(comparison: Comparison, warnings: list[str], overall: list[Figure], by_env: list[Figure]) -> str:
    title = comparison.options.title or f"Report on {printable(some(comparison.roots))}"
    body = [f"<h1>{escape(title)}</h1>", _note(tables.overview(comparison))]
    if warnings:
        body.append(f'<ul class="warnings">{"".join(f"<li>{escape(warning)}</li>" for warning in warnings)}</ul>')
    body += map(_note, tables.other_tools_scores(comparison))
    if overall:
        main = comparison.tables[0]
        body += [f"<h2>{escape(tables.heading(comparison, main))}</h2>", _results(comparison, main), _note(_METHOD)]
        body += [_scales(main), _figures(overall), _aggregates(main, "h3"), _chances(main, "h3")]
    if by_env:
        body += ["<h2>Each environment</h2>", "" if overall else _note(_METHOD)]
        for table in comparison.environments:
            content = _results(comparison, table) + _aggregates(table, "h4") + _chances(table, "h4")
            opened = not overall or len(comparison.environments) <= 4
            body.append(_details(tables.heading(comparison, table), content, opened))
        body.append(_figures(by_env))
    body.append(_explorer(comparison))
    if comparison.left_out:
        rows = [[printable(cell) for cell in (e.folder, e.state, e.reason)] for e in comparison.left_out]
        body += ["<h2>Left out</h2>", _table([["run", "state", "reason"], *rows], "words")]
    body += ["<h2>Settings and runs</h2>", *map(_settings, comparison.environments), _runs(comparison)]
    own = resources.files(__package__)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="rlexp {VERSION}">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{(own / "page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<main>{"".join(body)}</main>
<script>{get_plotlyjs()}</script>
<script>{(own / "page.js").read_text(encoding="utf-8")}</script>
<script>{(own / "explorer.js").read_text(encoding="utf-8")}</script>
</body>
</html>
"""


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _details(summary: str, content: str, opened: bool = False) -> str:
    return f"<details{' open' * opened}><summary>{escape(summary)}</summary>{content}</details>"


def _table(rows: Sequence[Sequence[str]], kind: str) -> str:
    return _markup_table(rows[0], ([f"<td>{escape(cell)}</td>" for cell in row] for row in rows[1:]), kind)


def _markup_table(header: Sequence[str], rows: Iterable[list[str]], kind: str) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(row)}</tr>\n" for row in rows)
    return (
        f'<div class="scroll"><table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _name_cell(style: Style, text: str) -> str:
    return f'<td class="name"><span class="swatch" style="background:{style.colour}"></span>{escape(text)}</td>'


def _group_table(table: Table, cells: list[list[str]], kind: str) -> str:
    rows = [[f"<td>{escape(cell)}</td>" for cell in row] for row in cells[1:]]
    for markup, row in zip(rows, table.rows, strict=True):
        markup[tables.GROUP_COLUMN] = _name_cell(Style.of(row.group), row.group.label)
    return _markup_table(cells[0], rows, kind)


def _aggregates(table: Table, heading: str) -> str:
    how = "The mean and the median are those of the environments' mean scores. " * bool(table.normalisation)
    if "optimality_gap" in table.rows[0].aggregates:
        how += "The optimality gap is how far runs fall short of a normalised score of 1, on average."
    content = _group_table(table, tables.aggregate_cells(table), "aggregates")
    return f"<{heading}>Other aggregates, with 95% intervals</{heading}>{content}{_note(how) if how else ''}"


def _data(content: object) -> str:
    """With no < in it, no name can end the script element."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>'


def _explorer(comparison: Comparison) -> str:
    if not (data := explorer_data(comparison))["views"]:
        return ""
    pickers = {"task": "Environment", "metric": "Metric", "axis": "Against"}
    controls = [f'<label>{label} <select name="{name}"></select></label>' for name, label in pickers.items()]
    slider = '<input name="smooth" type="range" min="0" max="0.99" step="0.01">'
    controls.append(f"<label>Smoothing {slider} <output></output></label>")
    note = _note("IQM over seeds and its 95% bootstrap interval. smooth= gives the other figures the same smoothing.")
    return (
        f'<section id="explore"><h2>Any logged metric</h2><div class="controls">{"".join(controls)}</div>'
        f'<div class="explored"></div>{note}{_data(data)}</section>'
    )


def _results(comparison: Comparison, table: Table) -> str:
    results = _group_table(table, tables.cells(comparison, table), "results")
    reaching = (
        f"A run reaches the threshold when its {comparison.metrics.curve_title} first does. Runs that never do count "
        "as the slowest, so a median exists only where more than half got there."
    )
    return results + ("" if table.threshold is None else _note(reaching))


def _scales(table: Table) -> str:
    if table.normalisation is None:
        return ""
    rows = [[printable(env), number(s.zero), number(s.one)] for env, s in table.normalisation.scores.items()]
    scales = _table([["environment", "score that is 0", "score that is 1"], *rows], "words")
    return _note(table.normalisation.explanation) + _details("The scale of each environment", scales)


def _chances(table: Table, heading: str) -> str:
    if len(leaders := table.rows[:LEADERS]) < 2:
        return ""
    rows = []
    for row in leaders:
        style = Style.of(row.group)
        cells = [f"<td>{row.group.number}</td>", _name_cell(style, style.name)]
        for chance in (table.beats.get((row, other)) for other in leaders):
            if chance is None:
                cells.append("<td></td>")
                continue
            tint = f"rgba({'0,114,178' if chance.value > 0.5 else '213,94,0'},{abs(chance.value - 0.5) * 0.6:.2f})"
            ends = f"<small>{interval(chance, probability=True)}</small>"
            cells.append(f'<td style="background:{tint}">{chance.value:.2f}{ends}</td>')
        rows.append(cells)
    header = ["#", "group", *(f"beats #{row.group.number}" for row in leaders)]
    return f"<{heading}>Probability that one group beats another</{heading}>{_markup_table(header, rows, 'chances')}"


def _figures(figures: list[Figure]) -> str:
    sections = []
    for figure in figures:
        plots = []
        for panel in figure.panels:
            plot = interactive.plot(panel, titled=figure.name.endswith(("_by_env", "aggregates")))
            holder = f'<div class="plot" style="height:{plot["layout"]["height"]}px"></div>'
            plots.append(holder + _data(plot))
        curves = figure.panels[0].has_lines
        hint = " Click a name to hide or show it, drag to zoom, and double-click to go back." * curves
        sections.append(
            f'<section id="{figure.name}" class="{"half" if curves and len(plots) == 1 else "whole"}">'
            f'<h3>{figure.title}</h3><div class="panels">{"".join(plots)}</div>{_note(figure.caption + hint)}</section>'
        )
    return f'<div class="figures">{"".join(sections)}</div>'


def _settings(table: Table) -> str:
    """Every difference, also those that follow from an algorithm's name and so are in no label."""
    runs = {row: row.all_runs for row in table.rows}
    tools = {row.group.tool for row in table.rows}
    settings = ([run.settings for row in runs if row.group.tool == tool for run in runs[row]] for tool in tools)
    differing = sorted({key for alike in settings for key in differing_keys(alike)})
    keys = [key for key in differing if key != ALGO]
    if not keys:
        return ""
    rows = [
        [str(row.group.number), Style.of(row.group).name]
        + [some(short_value(key, run.settings.get(key, ""), 17) for run in runs[row]) for key in keys]
        for row in table.rows
    ]
    header = ["#", "group", *map(short_key, keys)]
    return _details(f"Settings that differ on {table.title}", _table([header, *rows], "wide"))


def _runs(comparison: Comparison) -> str:
    metrics = comparison.metrics
    rows = [
        [
            str(group.number),
            *map(printable, (run.folder, run.env, run.seed)),
            f"{run.summary['steps']:,}",
            number(metrics.score(run)),
        ]
        for group in comparison.groups
        for runs in group.runs.values()
        for run in runs
    ]
    header = ["group", "run", "environment", "seed", "steps", metrics.score_title]
    return _details("Every run that is counted", _table([header, *rows], "words"))
