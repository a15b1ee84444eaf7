"""Figures as PDF and PNG files, by Matplotlib."""

import math
import warnings
from pathlib import Path
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from rlexp.study.report.figures import Figure, Panel, Series, elided

_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
_INCHES_PER_LETTER = 0.072
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
}


def save_figure(figure: Figure, folder: Path) -> None:
    # The default style first, since the user's own may ask for LaTeX.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such a letter is drawn as a box
        drawing = draw(figure)
        dpi = 200 if len(figure.panels) <= 6 else 110
        drawing.savefig(folder / f"{figure.name}.png", dpi=dpi)
        drawing.savefig(folder / f"{figure.name}.pdf", metadata={"CreationDate": None})


def draw(figure: Figure) -> matplotlib.figure.Figure:
    """Margins come from the lengths of the texts, as Matplotlib's own layout takes seconds on a large grid."""
    panels, count = figure.panels, len(figure.panels)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    width, height = (5.2, 3.1) if count == 1 else (3.3, 2.3)
    left, right, above, below = 0.8, 0.25, 0.35, 0.55
    styles = list(dict.fromkeys(series.style for panel in panels for series in panel.series if series.shown))
    longest = max(len(style.name) for style in styles) * _INCHES_PER_LETTER
    if panels[0].kind == "scores":
        left, height, styles = longest + 0.3, 0.2 + 0.34 * max(len(panel.series) for panel in panels), []
    elif any(_crowded(panel) for panel in panels):
        below += 0.6
    cell_width, cell_height = left + width + right, above + height + below
    legend_columns = max(1, min(len(styles), int(columns * cell_width / (longest + 0.75))))
    legend_height = 0.1 + 0.2 * math.ceil(len(styles) / legend_columns)
    total_width, total_height = columns * cell_width, rows * cell_height + legend_height

    drawing = matplotlib.figure.Figure(figsize=(total_width, total_height))
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        x, y = column * cell_width + left, total_height - row * cell_height - above - height
        box = (x / total_width, y / total_height, width / total_width, height / total_height)
        _draw_panel(drawing.add_axes(box), panel)
    if styles:
        handles = [Line2D([], [], color=style.colour, linestyle=_DASHES[style.dashes], linewidth=2) for style in styles]
        legend = drawing.legend(handles, ["name"] * len(styles), loc="lower center", ncols=legend_columns)
        for text, style in zip(legend.get_texts(), styles, strict=True):
            text.set_text(style.name)  # given as a label, a name that begins with _ would be hidden
    return drawing


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for series in panel.series:
        if series.shown and panel.kind == "curves":
            _draw_curve(axes, series, panel.band_opacity)
        elif series.shown:
            _draw_points(axes, series, sideways=panel.kind == "scores")
    axes.set_title(elided(panel.title), y=1.0)
    along, across = (axes.yaxis, axes.xaxis) if panel.kind == "scores" else (axes.xaxis, axes.yaxis)
    along.set_label_text(panel.x_label)
    across.set_label_text(elided(panel.y_label))
    across.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    across.set_major_formatter(FuncFormatter(_tick))
    if panel.categories is not None:
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if _crowded(panel) else {}
        along.set_ticks(range(len(panel.categories)), panel.categories, **slant)
        along.grid(False)
        if panel.kind == "scores":
            axes.set_ylim(len(panel.categories) - 0.4, -0.5)
        else:
            axes.set_xlim(-0.5, len(panel.categories) - 0.5)
    else:
        if panel.log_x:
            axes.set_xscale("log")
            along.set_minor_formatter(NullFormatter())
        else:
            along.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        along.set_major_formatter(FuncFormatter(_tick))  # Matplotlib's own writes powers of ten as mathematics
    if panel.kind == "curves":
        axes.set_xlim(left=0)
    if panel.threshold is not None:
        axes.axhline(panel.threshold, color="#444444", linestyle=":", linewidth=1)


def _draw_curve(axes: Axes, series: Series, band_opacity: float) -> None:
    colour, marker = series.style.colour, "o" if len(series.x) == 1 else ""
    axes.fill_between(series.x, series.low, series.high, color=colour, alpha=band_opacity, linewidth=0)
    axes.plot(series.x, series.y, color=colour, linestyle=_DASHES[series.style.dashes], linewidth=1.7, marker=marker)


def _draw_points(axes: Axes, series: Series, sideways: bool) -> None:
    def plot(x: np.ndarray, y: np.ndarray, **look: Any) -> None:
        axes.plot(*((y, x) if sideways else (x, y)), color=series.style.colour, **look)

    plot(*series.dots, linestyle="", marker="o", markersize=3, markeredgewidth=0, alpha=0.35)
    gaps = np.full(len(series.x), np.nan)  # one broken line is far cheaper than a line for each interval
    ends = np.column_stack([series.low, series.high, gaps]).ravel()
    many = len(series.x) > 8
    plot(np.repeat(series.x, 3), ends, linewidth=0.8 if many else 2.2, solid_capstyle="butt", alpha=0.5 if many else 1)
    line = "-" if series.joined else ""
    plot(series.x, series.y, linestyle=line, linewidth=1.2, marker="o", markersize=4 if many else 6)


def _crowded(panel: Panel) -> bool:
    names = panel.categories or [""]
    return panel.kind == "parameter" and len(names) * max(map(len, names)) > 42


def _tick(value: float, _position: object) -> str:
    size, letter = next(((size, letter) for size, letter in ((1e6, "M"), (1e3, "k")) if abs(value) >= size), (1, ""))
    return f"{round(value / size, 12) + 0.0:g}{letter}".replace("-", "−")
