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
from rlexp.study.report.figures import Figure, Style
from rlexp.study.report.groups import differing_keys
from rlexp.study.report.settings import ALGO, short_key, short_value
from rlexp.study.report.wording import interval, number, printable

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_METHOD = (
    "IQM is the mean of the runs' scores without the lowest and the highest quarter. Its interval comes from "
    "resampling runs within each environment. P is the chance that one run of a group scores better than one run of "
    "another; where its interval holds 0.5, these runs do not show which is better."
)


def page(comparison: Comparison, warnings: list[str], overall: list[Figure], by_env: list[Figure]) -> str:
    title = f"Report on {printable(some(comparison.roots))}"
    body = [f"<h1>{escape(title)}</h1>", _note(tables.overview(comparison))]
    if warnings:
        body.append(f'<ul class="warnings">{"".join(f"<li>{escape(warning)}</li>" for warning in warnings)}</ul>')
    if overall:
        main = comparison.tables[0]
        body += [f"<h2>{escape(tables.heading(comparison, main))}</h2>", _results(comparison, main), _note(_METHOD)]
        body += [_scales(main), _figures(overall), _chances(main, "h3")]
    if by_env:
        body += ["<h2>Each environment</h2>", "" if overall else _note(_METHOD)]
        for table in comparison.environments:
            content = _results(comparison, table) + _chances(table, "h4")
            opened = not overall or len(comparison.environments) <= 4
            body.append(_details(tables.heading(comparison, table), content, opened))
        body.append(_figures(by_env))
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


def _results(comparison: Comparison, table: Table) -> str:
    header, *cells = tables.cells(table)
    rows = [[f"<td>{escape(cell)}</td>" for cell in row] for row in cells]
    for markup, row in zip(rows, table.rows, strict=True):
        markup[tables.GROUP_COLUMN] = _name_cell(Style.of(row.group), row.group.label)
    reaching = (
        f"A run reaches the threshold when its {comparison.metrics.curve_title} first does. Runs that never do count "
        "as the slowest, so a median exists only where more than half got there."
    )
    return _markup_table(header, rows, "results") + ("" if table.threshold is None else _note(reaching))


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
            plot = interactive.plot(panel, titled=figure.name.endswith("_by_env"))
            # With no < in it, no name can end the script element.
            data = json.dumps(plot, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
            holder = f'<div class="plot" style="height:{plot["layout"]["height"]}px"></div>'
            plots.append(f'{holder}<script type="application/json">{data}</script>')
        curves = figure.panels[0].kind == "curves"
        hint = " Click a name to hide or show it, drag to zoom, and double-click to go back." * curves
        sections.append(
            f'<section id="{figure.name}" class="{"half" if curves and len(plots) == 1 else "whole"}">'
            f'<h3>{figure.title}</h3><div class="panels">{"".join(plots)}</div>{_note(figure.caption + hint)}</section>'
        )
    return f'<div class="figures">{"".join(sections)}</div>'


def _settings(table: Table) -> str:
    """Every difference, also those that follow from an algorithm's name and so are in no label."""
    runs = {row: [run for its_runs in row.runs.values() for run in its_runs] for row in table.rows}
    differing = differing_keys(run.settings for some_runs in runs.values() for run in some_runs)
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
