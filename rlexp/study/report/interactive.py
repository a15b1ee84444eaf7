"""Panels as Plotly's JSON. Plain dictionaries, since its Python classes spend seconds checking them."""

import html
import math
import textwrap
from typing import Any

import numpy as np

from rlexp.study.report.figures import Panel, Series, Style

Json = dict[str, Any]

_DASHES = ("solid", "dash", "dot", "dashdot")


def plot(panel: Panel, titled: bool) -> Json:
    draw = _curve if panel.has_lines else _points
    return {"data": [trace for s in panel.series for trace in draw(panel, s)], "layout": _layout(panel, titled)}


def lines_layout() -> Json:
    """For curves that the page works out itself."""
    return _layout(Panel("curves", "", "", "", []), titled=False) | {"height": 420, "legend": {"tracegroupgap": 0}}


def line_look(style: Style) -> Json:
    return _named(style) | {"line": {"color": style.colour, "width": 2, "dash": _DASHES[style.dashes]}}


def _text(name: str) -> str:
    """Plotly reads tags and links in any text, and turns entities back into their characters."""
    return html.escape(name, quote=False)


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if value != value else float(f"{value:.7g}") for value in values.tolist()]


def _layout(panel: Panel, titled: bool) -> Json:
    axis = {"automargin": True, "gridcolor": "#ebebeb", "linecolor": "#888", "zeroline": False, "showline": True}
    along: Json = axis | {
        "title": {"text": _text(panel.x_label), "standoff": 8},
        "type": "log" if panel.log_x else "linear",
    }
    across: Json = axis | {"title": {"text": _text(panel.y_label), "standoff": 8}}
    sideways, count = panel.kind == "scores", len(panel.categories or ())
    if panel.categories is not None:
        along |= {"tickvals": list(range(count)), "ticktext": list(map(_text, panel.categories)), "showgrid": False}
        along["range"] = [count - 0.4, -0.5] if sideways else [-0.5, count - 0.5]
    elif panel.kind == "curves":
        along["rangemode"] = "tozero"
    elif panel.log_x:  # left alone, Plotly labels 0.02 as 2
        x = np.concatenate([series.x for series in panel.series])
        along |= {"tickformat": "~g", "dtick": "D2" if x.max() < 300 * x.min() else 1}
    else:
        along["exponentformat"] = "e"
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"dash": "dot", "width": 1, "color": "#444"}}
    longest = max((len(series.style.name) for series in panel.series), default=0)
    has_legend = panel.has_lines or (not sideways and len(panel.series) > 1)
    legend_height = has_legend * (10 + 20 * min(8, math.ceil(len(panel.series) / max(1, 70 // (longest + 9)))))
    legend = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "tracegroupgap": 0}
    return {
        "title": {"text": _text(panel.title) if titled else "", "font": {"size": 14}},
        "xaxis": across if sideways else along,
        "yaxis": along if sideways else across,
        "height": 100 + 34 * count if sideways else 340 + legend_height,
        "margin": {"l": 60, "r": 16, "t": 34, "b": 48},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#222"},
        "showlegend": has_legend,
        "legend": legend | {"maxheight": max(30, legend_height)},
        "hovermode": "closest",
        "hoverlabel": {"align": "left"},
        "shapes": [] if panel.threshold is None else [line | {"y0": panel.threshold, "y1": panel.threshold}],
    }


def _named(style: Style) -> Json:
    """The name reaches the hover label as `text`, because a template would expand any %{…} in it."""
    return {
        "type": "scatter",
        "name": _text(style.name),
        "text": "<br>".join(map(_text, textwrap.wrap(style.full_name, 60))),
        "legendgroup": str(style.index),
    }


def _shared(series: Series) -> Json:
    return _named(series.style) | {"visible": True if series.shown else "legendonly"}


def _interval_on_hover(panel: Panel, series: Series, value: str, position: str = "") -> Json:
    known = not np.isnan(series.low).all()
    ends = " [%{customdata[0]:,.4~r}, %{customdata[1]:,.4~r}]" if known else ""
    return {
        "customdata": list(zip(_numbers(series.low), _numbers(series.high), strict=True)),
        "hovertemplate": f"%{{fullData.text}}<br>{panel.statistic} %{{{value}:,.4~r}}{ends}{position}<extra></extra>",
    }


def _curve(panel: Panel, series: Series) -> list[Json]:
    colour, x = series.style.colour, _numbers(series.x)
    band = {
        "x": x + x[::-1],
        "y": _numbers(series.high) + _numbers(series.low[::-1]),
        "mode": "none",
        "fill": "toself",
        "fillcolor": colour,
        "opacity": panel.band_opacity,
        "hoverinfo": "skip",
        "showlegend": False,
    }
    line = {
        "x": x,
        "y": _numbers(series.y),
        "mode": "lines" if len(x) > 1 else "markers",
        **line_look(series.style),
        **_interval_on_hover(panel, series, "y", "<br>at %{x:,.6~r}"),
    }
    return [_shared(series) | trace for trace in ([line] if np.isnan(series.low).all() else [band, line])]


def _points(panel: Panel, series: Series) -> list[Json]:
    along, across = ("y", "x") if panel.kind == "scores" else ("x", "y")
    colour, many = series.style.colour, len(series.x) > 8
    dots = {
        along: _numbers(series.dots[0]),
        across: _numbers(series.dots[1]),
        "mode": "markers",
        "marker": {"color": colour, "size": 5, "opacity": 0.35},
        "hovertemplate": f"%{{fullData.text}}<br>one run: %{{{across}:,.4~r}}<extra></extra>",
        "showlegend": False,
    }
    reach = {"array": _numbers(series.high - series.y), "arrayminus": _numbers(series.y - series.low)}
    estimates = {
        along: _numbers(series.x),
        across: _numbers(series.y),
        "mode": "lines+markers" if series.joined else "markers",
        "marker": {"color": colour, "size": 7 if many else 10},
        "line": {"color": colour, "width": 1.5},
        f"error_{across}": reach | {"type": "data", "color": colour, "thickness": 0.7 if many else 3, "width": 0},
        **_interval_on_hover(panel, series, across, "" if panel.categories else "<br>at %{x:.4~g}"),
    }
    return [_shared(series) | dots, _shared(series) | estimates]
