"""Working out the figures: scores, learning curves, profiles and parameters."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from rlexp.core.checks import is_number
from rlexp.study.report.comparison import LEADERS, Comparison, Row, Table
from rlexp.study.report.figures import AXIS_LABELS, MOST_CURVES, Figure, Panel, Series, Style, elided
from rlexp.study.report.records import SECONDS, STEPS, UPDATES
from rlexp.study.report.scales import Scale
from rlexp.study.report.settings import ALGO, STAGE, differing_keys, short_key, short_value
from rlexp.study.report.smoothing import MOST_POINTS, common_points, drawable, smoothed, values_at, widest_spacing
from rlexp.study.report.tables import AGGREGATE_TITLES
from rlexp.study.statistics import iqm_band, iqm_estimate, performance_profile

_MOST_SCORES, _MOST_PARAMETERS, _MOST_JOINED = 20, 12, 8
_FIGURE_RESAMPLES = 1_000
_ESTIMATE = "IQM over seeds and its 95% bootstrap interval"


def overall_figures(comparison: Comparison) -> list[Figure]:
    """Of the pooled table, or of the only environment's."""
    return _figures(comparison, comparison.tables[:1], "") if comparison.has_overall else []


def environment_figures(comparison: Comparison) -> list[Figure]:
    """With a panel for each environment, if there are several."""
    return _figures(comparison, comparison.environments, "_by_env") if len(comparison.environments) > 1 else []


def _figures(comparison: Comparison, tables: list[Table], suffix: str) -> list[Figure]:
    most = max(len(table.rows) for table in tables)
    scores = f"{_ESTIMATE}. Dots are single runs." + f" The best {_MOST_SCORES} groups." * (most > _MOST_SCORES)
    first, smooth = f" The first {LEADERS} groups." * (most > LEADERS), comparison.options.smooth
    curves = f"{_ESTIMATE}. A run that has ended keeps its last value.{first}"
    curves += f" Each run is smoothed by a moving average of weight {smooth:.3g}." if smooth else ""
    curves += " Published curves are not." if smooth and any(group.is_published for group in comparison.groups) else ""
    clock = f"{curves} Time is by the wall clock, with set-up and evaluation."
    steps, seconds, updates = ([_curves(comparison, table, x) for table in tables] for x in (STEPS, SECONDS, UPDATES))
    figures = [
        Figure(f"scores{suffix}", "Scores", scores, [_scores(comparison, table) for table in tables]),
        Figure(f"curves_steps{suffix}", "Learning against steps", curves, steps),
        Figure(f"curves_updates{suffix}", "Learning from a data set", curves, updates),
        Figure(f"curves_time{suffix}", "Learning against time", clock, seconds),
    ]
    if not suffix:
        caption = f"The fraction of runs that do better than each score, and its 95% bootstrap interval.{first}"
        figures.append(Figure("profile", "Performance profile", caption, [_profile(comparison, tables[0])]))
    if tables[0].normalisation:
        caption = "With 95% bootstrap intervals. A smaller optimality gap is better."
        panels = [_scores(comparison, tables[0], name) for name in AGGREGATE_TITLES]
        figures.append(Figure("aggregates", "IQM, mean, median and optimality gap", caption, panels))
    if not suffix or comparison.pooled is None:
        caption = (
            "IQM and 95% interval of all runs with each value, whatever their other settings. Dots are single runs."
        )
        panels = [panel for table in tables for panel in _parameters(comparison, table)]
        figures.append(Figure(f"parameters{suffix}", "Parameters", caption, panels))
    for figure in figures:
        figure.panels = [panel for panel in figure.panels if panel.series]
        figure.heading = comparison.options.title
    return [figure for figure in figures if figure.panels]


def _scores(comparison: Comparison, table: Table, aggregate: str | None = None) -> Panel:
    """The IQM with each run's score, or one of the aggregates alone."""
    series = []
    for place, row in enumerate(table.rows[:_MOST_SCORES]):
        scores = np.empty(0) if aggregate else np.concatenate(row.strata)
        y, low, high = (np.array([value]) for value in astuple(row.aggregates[aggregate or "iqm"]))
        dots = np.full(len(scores), place + 0.27), scores
        series.append(Series(Style.of(row.group), np.array([place]), y, low, high, dots))
    statistic, names = AGGREGATE_TITLES[aggregate or "iqm"], [one.style.name for one in series]
    title = statistic if aggregate else table.title
    return Panel("scores", title, "", comparison.score_title(table), series, names, statistic=statistic)


def _drawn_rows(table: Table) -> list[Row]:
    return sorted(table.rows, key=lambda row: row.group.number)[:MOST_CURVES]


def _profile(comparison: Comparison, table: Table) -> Panel:
    rows, sign = _drawn_rows(table), 1.0 if table.normalisation else comparison.metrics.sign
    scores = np.concatenate([scores for row in rows for scores in row.strata])
    margin = 0.03 * (np.ptp(scores) or 1)
    levels, series = np.linspace(scores.min() - margin, scores.max() + margin, MOST_POINTS), []
    for place, row in enumerate(rows):
        band = performance_profile([sign * scores for scores in row.strata], sign * levels, _FIGURE_RESAMPLES)
        series.append(Series(Style.of(row.group), levels, *band, joined=True, shown=place < LEADERS))
    y_label = f"fraction of runs {'above' if sign > 0 else 'below'}"
    return Panel("profile", table.title, comparison.score_title(table), y_label, series, statistic="fraction")


def _curves(comparison: Comparison, table: Table, axis: str) -> Panel:
    metrics = comparison.metrics
    lengths: dict[str, float] = defaultdict(float)
    for row in table.rows:
        for env, runs in row.runs.items():
            lengths[env] = max(lengths[env], *(run.summary["steps"] for run in runs), 1)
    # Environments with unlike budgets would each fill another part of one axis of steps.
    as_fraction = axis == STEPS and min(lengths.values()) < 0.95 * max(lengths.values())
    strata_of = {}
    for row in _drawn_rows(table):
        strata = []
        for env, runs in row.runs.items():
            scale = table.normalisation.curves.get(env, Scale()) if table.normalisation else Scale()
            curves = drawable(metrics.curve(run, axis) for run in runs)
            strata.append([(x / (lengths[env] if as_fraction else 1), scale(y)) for x, y in curves])
        if all(strata):
            strata_of[row] = strata
    grids = {row: common_points([c for curves in strata for c in curves]) for row, strata in strata_of.items()}
    series, spacing = [], widest_spacing(grid for row, grid in grids.items() if not row.group.is_published)
    for place, (row, grid) in enumerate(grids.items()):
        weight = 0 if row.group.is_published else comparison.options.smooth
        values = [smoothed(grid, values_at(grid, curves), weight, spacing) for curves in strata_of[row]]
        band = iqm_band(values, _FIGURE_RESAMPLES)
        series.append(Series(Style.of(row.group), grid, *band, joined=True, shown=place < LEADERS))
    x_label = "fraction of each environment's steps" if as_fraction else AXIS_LABELS[axis]
    y_label = f"{'normalised ' * bool(table.normalisation)}{metrics.curve_title}"
    return Panel("curves", table.title, x_label, y_label, series, threshold=table.threshold)


def _parameters(comparison: Comparison, table: Table) -> Iterator[Panel]:
    rows = [row for row in table.rows if not row.group.tool and (row.group.is_a_trial or STAGE not in row.group.naming)]
    keys = [key for key in differing_keys(row.group.naming for row in rows) if key not in (ALGO, STAGE)]
    # An algorithm takes the colour of its best group, so that no colour changes its meaning.
    colours = {row.group.algorithm: row.group.colour for row in sorted(rows, key=lambda row: -row.group.number)}
    algos = sorted(colours)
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
                if row.group.algorithm == algo:
                    at[ordered.index(value) + shift if as_categories else float(value)].append(row)  # type: ignore[arg-type]
            if at:
                joined = as_categories and len(numbers) == len(ordered)
                series.append(_marginal(Style(elided(algo), colours[algo], algo), dict(sorted(at.items())), joined))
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
