"""Working out the figures: scores, learning curves and parameters."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from rlexp.core.checks import is_number
from rlexp.study.report.comparison import LEADERS, Comparison, Row, Table
from rlexp.study.report.figures import Figure, Panel, Series, Style, elided
from rlexp.study.report.groups import differing_keys
from rlexp.study.report.metrics import Metrics
from rlexp.study.report.progress import SECONDS, STEPS
from rlexp.study.report.scales import Scale
from rlexp.study.report.settings import ALGO, STAGE, short_key, short_value, shown
from rlexp.study.statistics import iqm_band, iqm_estimate

_MOST_CURVES, _MOST_SCORES, _MOST_PARAMETERS, _MOST_JOINED = 24, 20, 12, 8
_CURVE_POINTS, _FIGURE_RESAMPLES = 100, 1_000
_ESTIMATE = "IQM over seeds and its 95% bootstrap interval"


def overall_figures(comparison: Comparison) -> list[Figure]:
    """Of the pooled table, or of the only environment's."""
    if comparison.pooled is None and len(comparison.environments) > 1:
        return []
    return _figures(comparison, comparison.tables[:1], "")


def environment_figures(comparison: Comparison) -> list[Figure]:
    """With a panel for each environment, if there are several."""
    return _figures(comparison, comparison.environments, "_by_env") if len(comparison.environments) > 1 else []


def _figures(comparison: Comparison, tables: list[Table], suffix: str) -> list[Figure]:
    most = max(len(table.rows) for table in tables)
    scores = f"{_ESTIMATE}. Dots are single runs." + f" The best {_MOST_SCORES} groups." * (most > _MOST_SCORES)
    curves = f"{_ESTIMATE}. A run that has ended keeps its last value." + f" The first {LEADERS} groups." * (
        most > LEADERS
    )
    clock = f"{curves} Time is by the wall clock, with set-up and evaluation."
    steps, seconds = ([_curves(table, comparison.metrics, x) for table in tables] for x in (STEPS, SECONDS))
    figures = [
        Figure(f"scores{suffix}", "Scores", scores, [_scores(comparison, table) for table in tables]),
        Figure(f"curves_steps{suffix}", "Learning against steps", curves, steps),
        Figure(f"curves_time{suffix}", "Learning against time", clock, seconds),
    ]
    if not suffix or comparison.pooled is None:
        caption = (
            "IQM and 95% interval of all runs with each value, whatever their other settings. Dots are single runs."
        )
        panels = [panel for table in tables for panel in _parameters(comparison, table)]
        figures.append(Figure(f"parameters{suffix}", "Parameters", caption, panels))
    for figure in figures:
        figure.panels = [panel for panel in figure.panels if panel.series]
    return [figure for figure in figures if figure.panels]


def _scores(comparison: Comparison, table: Table) -> Panel:
    series = []
    for place, row in enumerate(table.rows[:_MOST_SCORES]):
        scores = np.concatenate(row.strata)
        y, low, high = (np.array([value]) for value in astuple(row.iqm))
        dots = np.full(len(scores), place + 0.27), scores
        series.append(Series(Style.of(row.group), np.array([place]), y, low, high, dots))
    return Panel("scores", table.title, "", comparison.score_title(table), series, [s.style.name for s in series])


def _curves(table: Table, metrics: Metrics, x_name: str) -> Panel:
    lengths: dict[str, float] = defaultdict(float)
    for row in table.rows:
        for env, runs in row.runs.items():
            lengths[env] = max(lengths[env], *(run.summary["steps"] for run in runs), 1)
    # Environments with unlike budgets would each fill another part of one axis of steps.
    as_fraction = x_name == STEPS and min(lengths.values()) < 0.95 * max(lengths.values())
    series: list[Series] = []
    for row in sorted(table.rows, key=lambda row: row.group.number)[:_MOST_CURVES]:
        strata = []
        for env, runs in row.runs.items():
            scale = table.normalisation.curves.get(env, Scale()) if table.normalisation else Scale()
            curves = [curve for run in runs if (curve := metrics.curve(run, x_name)) is not None]
            strata.append([(x / (lengths[env] if as_fraction else 1), scale(y)) for x, y in curves])
        if all(strata):
            grid = _grid([x for curves in strata for x, _ in curves])
            values = [np.stack([np.interp(grid, x, y) for x, y in curves], axis=1) for curves in strata]
            band = iqm_band(values, _FIGURE_RESAMPLES)
            series.append(Series(Style.of(row.group), grid, *band, joined=True, shown=len(series) < LEADERS))
    if not any(one.x.any() for one in series):  # offline training takes no steps
        series = []
    x_label = "seconds" if x_name == SECONDS else "fraction of each environment's steps" if as_fraction else "steps"
    y_label = f"{'normalised ' * bool(table.normalisation)}{metrics.curve_title}"
    return Panel("curves", table.title, x_label, y_label, series, threshold=table.threshold)


def _grid(logged: list[np.ndarray]) -> np.ndarray:
    """From where every run has a value to where the last one ends; at the logged points themselves if they are few."""
    points = np.unique(np.concatenate(logged))
    points = points[points >= max(x[0] for x in logged)]
    return points if len(points) <= _CURVE_POINTS else np.linspace(points[0], points[-1], _CURVE_POINTS)


def _parameters(comparison: Comparison, table: Table) -> Iterator[Panel]:
    rows = [row for row in table.rows if row.group.is_a_trial or STAGE not in row.group.naming]
    keys = [key for key in differing_keys(row.group.naming for row in rows) if key not in (ALGO, STAGE)]
    algos = sorted({shown(row.group.naming.get(ALGO, "all runs")) for row in rows})
    for key in keys[:_MOST_PARAMETERS]:
        values = {row: value for row in rows if (value := _value(row, key)) is not None}
        if len(distinct := set(values.values())) < 2:
            continue
        numbers = sorted(value for value in distinct if is_number(value))  # type: ignore[type-var]
        ordered = [*numbers, *sorted(distinct - set(numbers), key=str)]
        # A grid's few values are spaced evenly, which leaves room to set the algorithms side by side.
        as_categories = len(numbers) < len(ordered) or len(ordered) <= _MOST_JOINED
        series = []
        for index, algo in enumerate(algos):
            shift = (index - (len(algos) - 1) / 2) * min(0.08, 0.5 / len(algos))
            at: dict[float, list[Row]] = defaultdict(list)
            for row, value in values.items():
                if shown(row.group.naming.get(ALGO, "all runs")) == algo:
                    at[ordered.index(value) + shift if as_categories else float(value)].append(row)  # type: ignore[arg-type]
            if at:
                joined = as_categories and len(numbers) == len(ordered)
                series.append(_marginal(Style(elided(algo), index, algo), dict(sorted(at.items())), joined))
                series[-1].dots[0][:] += 0.025 * as_categories  # out from under the interval
        panel = Panel("parameter", table.title, elided(short_key(key)), comparison.score_title(table), series)
        if as_categories:
            panel.categories = [elided(short_value(key, value), 24) for value in ordered]
        else:
            panel.log_x = 0 < 20 * min(panel_x := np.array(numbers, dtype=float)) < max(panel_x)
        yield panel


def _value(row: Row, key: str) -> object:
    if key in row.group.naming:
        return "null" if row.group.naming[key] is None else row.group.naming[key]
    values = {run.settings.get(key) for runs in row.runs.values() for run in runs}
    return values.pop() if len(values) == 1 else "preset"


def _marginal(style: Style, at: dict[float, list[Row]], joined: bool) -> Series:
    strata = {
        x: [np.concatenate(same) for same in zip(*(r.strata for r in rows), strict=True)] for x, rows in at.items()
    }
    estimates = [
        rows[0].iqm if len(rows) == 1 else iqm_estimate(strata[x], _FIGURE_RESAMPLES) for x, rows in at.items()
    ]
    y, low, high = np.array([astuple(estimate) for estimate in estimates]).T
    scores = [np.concatenate(its_strata) for its_strata in strata.values()]
    dots = np.repeat(np.array(list(at), dtype=float), [len(some) for some in scores]), np.concatenate(scores)
    return Series(style, np.array(list(at)), y, low, high, dots, joined)
