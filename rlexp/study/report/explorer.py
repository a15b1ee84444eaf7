"""Every logged metric of every run, for the page's picker. The page aggregates them, since few are ever looked at."""

import base64
from collections import defaultdict
from typing import Any

import numpy as np

from rlexp.study.report import interactive
from rlexp.study.report.comparison import LEADERS, Comparison, Table
from rlexp.study.report.figures import AXIS_LABELS, MOST_CURVES, Style
from rlexp.study.report.records import AXES, STEPS, UPDATES, Curve
from rlexp.study.report.smoothing import MOST_POINTS, common_points, drawable, values_at, widest_spacing
from rlexp.study.report.wording import printable

_MOST_VALUES, _FEWEST_POINTS = 1_000_000, 10  # a million values add 5 MB to the page


def explorer_data(comparison: Comparison) -> dict[str, Any]:
    """A view is one metric on one task against one axis."""
    curves = {table.title: _curves(comparison, table) for table in comparison.environments}
    count = sum(len(runs) for views in curves.values() for view in views.values() for runs in view.values())
    most = int(np.clip(_MOST_VALUES // max(1, count), _FEWEST_POINTS, MOST_POINTS))
    styles: dict[int, object] = {}
    views, published = [], {Style.of(group) for group in comparison.groups if group.is_published}
    for task, its_views in curves.items():
        for (metric, axis), view in sorted(its_views.items(), key=lambda item: (item[0][0], item[0][1] != STEPS)):
            grids = {style: common_points(runs, most) for style, runs in view.items()}
            series = [
                {"group": style.index, "x": _packed(points), "runs": _packed(values_at(points, view[style]).T)}
                | {"smooths": style not in published}
                for style, points in grids.items()
            ]
            styles |= {style.index: interactive.line_look(style) for style in view}
            names = {"task": task, "metric": printable(metric), "axis": AXIS_LABELS[axis]}
            spacing = widest_spacing(points for style, points in grids.items() if style not in published)
            views.append(names | {"spacing": spacing, "series": series})
    start = {"metric": printable(comparison.metrics.curve_name), "smooth": comparison.options.smooth}
    return {"views": views, "groups": styles, "start": start, "shown": LEADERS, "layout": interactive.lines_layout()}


def _curves(comparison: Comparison, table: Table) -> dict[tuple[str, str], dict[Style, list[Curve]]]:
    metrics = comparison.metrics
    found: dict[tuple[str, str], dict[Style, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(table.rows, key=lambda row: row.group.number)[:MOST_CURVES]:
        style = Style.of(row.group)
        for run in (run for runs in row.runs.values() for run in runs):
            logged = {name: one for name, one in run.logged.items() if name not in AXES}
            if own := run.logged.get(metrics.curve_source(run)):
                logged[metrics.curve_name] = own
            for name, one in logged.items():
                for axis in (STEPS, UPDATES):
                    for curve in drawable([one.against(axis)]):
                        found[name, axis][style].append(curve)
    return found


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.clip(-1e38, 1e38).astype("<f4").tobytes()).decode()
