"""Figures as PDF and PNG files, by Matplotlib."""

import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from rlexp.study.report.figures import Figure, Panel, Series, elided

_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
_COLUMN, _TWO_COLUMNS = 3.25, 6.75  # inches, as in the proceedings of ICML and most other two-column papers
_SMALL, _LARGE = 7, 8  # points
_LINE = 0.135  # inches from one line of text to the next
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": _SMALL,
    "axes.labelsize": _LARGE,
    "axes.titlesize": _LARGE,
    "axes.titlepad": 4,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2), ("width", 0.6), ("pad", 2))},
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
        dpi = 300 if len(figure.panels) <= 6 else 200
        drawing.savefig(folder / f"{figure.name}.png", dpi=dpi)
        drawing.savefig(folder / f"{figure.name}.pdf", metadata={"CreationDate": None})


def draw(figure: Figure) -> matplotlib.figure.Figure:
    """One panel is as wide as a paper's column, and several are as wide as its page.

    Margins come from the sizes of the texts, as Matplotlib's own layout takes seconds on a large grid.
    """
    panels, count = figure.panels, len(figure.panels)
    total_width, sideways = _COLUMN if count == 1 else _TWO_COLUMNS, panels[0].kind == "scores"
    share_names = sideways and count <= 4 and all(panel.categories == panels[0].categories for panel in panels)
    columns = count if count <= 2 or share_names else 2 if count == 4 or sideways else 3 if count <= 9 else 4
    styles = list(dict.fromkeys(series.style for panel in panels for series in panel.series if series.shown))
    # `first` is the room for labels left of the first column, and `left` that of every column.
    first, left, right, below, height = 0.2, 0.34, 0.14, 0.38, 1.75 if columns <= 2 else 1.3
    names = {style.name: _wrapped(style.name, 1.25, _SMALL) for style in styles} if sideways else {}
    if sideways:
        widest = max(_inches(name, _SMALL) for name in names.values()) + 0.12
        first, left, styles = (widest - 0.05, 0.05, []) if share_names else (0, widest, [])
        row_height = max(0.26, 0.04 + 0.12 * max(map(_lines, names.values())))
        height = 0.1 + row_height * max(len(panel.series) for panel in panels)
    elif any(_crowded(panel) for panel in panels):
        below += 0.55
    width = (total_width - first) / columns - left - right

    heading = _wrapped(figure.heading, total_width - 0.2, _LARGE) if figure.heading and count > 1 else ""
    titles = [_wrapped((figure.heading if count == 1 else None) or elided(p.title, 80), width, _LARGE) for p in panels]
    below_labels = [_wrapped(elided(p.y_label if sideways else p.x_label), width + right, _LARGE) for p in panels]
    side_label = "" if sideways else _wrapped(elided(panels[0].y_label), height + 0.3, _LARGE)
    first += _LINE * (_lines(side_label) - 1)
    width = (total_width - first) / columns - left - right
    top, above = (0.06 + _LINE * _lines(heading)) * bool(heading), 0.09 + _LINE * max(map(_lines, titles))
    cell_height = above + height + below + _LINE * (max(map(_lines, below_labels)) - 1)
    entries = [_inches(style.name, _SMALL) + 0.35 for style in styles]
    legend_columns = max(1, len(styles) if sum(entries) < total_width else int(total_width / max(entries)))
    legend_height = (0.06 + 0.15 * math.ceil(len(styles) / legend_columns)) * bool(styles)
    total_height = top + math.ceil(count / columns) * cell_height + legend_height

    drawing = matplotlib.figure.Figure(figsize=(total_width, total_height))
    drawing.text(0.5, 1 - 0.05 / total_height, heading, ha="center", va="top", size=_LARGE)
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        x, y = first + column * (left + width + right) + left, total_height - top - row * cell_height - above - height
        axes = drawing.add_axes((x / total_width, y / total_height, width / total_width, height / total_height))
        _draw_panel(axes, panel, ticks=5 if width > 1.5 else 3)
        axes.set_title(titles[index], y=1.0)
        axes.set(xlabel=below_labels[index], ylabel="" if column else side_label)
        if sideways:
            axes.set_yticklabels(["" if share_names and column else names[name] for name in panel.categories or ()])
    if styles:
        handles = [Line2D([], [], color=style.colour, linestyle=_DASHES[style.dashes]) for style in styles]
        spacing = {"columnspacing": 1.2, "handlelength": 1.8, "handletextpad": 0.5, "borderaxespad": 0.1}
        legend = drawing.legend(handles, ["name"] * len(styles), loc="lower center", ncols=legend_columns, **spacing)
        for text, style in zip(legend.get_texts(), styles, strict=True):
            text.set_text(style.name)  # given as a label, a name that begins with _ would be hidden
    return drawing


def _inches(text: str, points: float) -> float:
    font = FontProperties(size=points)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")) / 72


def _wrapped(text: str, inches: float, points: float) -> str:
    letters, lines = len(text), text
    while letters > 8 and (width := _inches(lines, points)) > inches:
        letters = min(letters - 1, math.ceil(letters * inches / width) + 2)
        lines = textwrap.fill(text, max(8, letters), break_on_hyphens=False)
    return lines


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _draw_panel(axes: Axes, panel: Panel, ticks: int) -> None:
    for series in panel.series:
        if series.shown and panel.has_lines:
            _draw_curve(axes, series, panel.band_opacity)
        elif series.shown:
            _draw_points(axes, series, sideways=panel.kind == "scores")
    along, across = (axes.yaxis, axes.xaxis) if panel.kind == "scores" else (axes.xaxis, axes.yaxis)
    across.set_major_locator(MaxNLocator(ticks if panel.kind == "scores" else 6, steps=[1, 2, 2.5, 5, 10]))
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
            along.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
        along.set_major_formatter(FuncFormatter(_tick))  # Matplotlib's own writes powers of ten as mathematics
    if panel.kind == "curves":
        axes.set_xlim(left=0)
    if panel.threshold is not None:
        axes.axhline(panel.threshold, color="#444444", linestyle=":", linewidth=0.7)


def _draw_curve(axes: Axes, series: Series, band_opacity: float) -> None:
    colour, marker = series.style.colour, "o" if len(series.x) == 1 else ""
    axes.fill_between(series.x, series.low, series.high, color=colour, alpha=band_opacity, linewidth=0)
    axes.plot(series.x, series.y, color=colour, linestyle=_DASHES[series.style.dashes], linewidth=1.2, marker=marker)


def _draw_points(axes: Axes, series: Series, sideways: bool) -> None:
    def plot(x: np.ndarray, y: np.ndarray, **look: Any) -> None:
        axes.plot(*((y, x) if sideways else (x, y)), color=series.style.colour, **look)

    plot(*series.dots, linestyle="", marker="o", markersize=2.5, markeredgewidth=0, alpha=0.35)
    gaps = np.full(len(series.x), np.nan)  # one broken line is far cheaper than a line for each interval
    ends = np.column_stack([series.low, series.high, gaps]).ravel()
    many = len(series.x) > 8
    plot(np.repeat(series.x, 3), ends, linewidth=0.6 if many else 1.6, solid_capstyle="butt", alpha=0.5 if many else 1)
    line = "-" if series.joined else ""
    plot(series.x, series.y, linestyle=line, linewidth=0.9, marker="o", markersize=2.5 if many else 4)


def _crowded(panel: Panel) -> bool:
    names = panel.categories or [""]
    return panel.kind == "parameter" and len(names) * max(map(len, names)) > 28


def _tick(value: float, _position: object) -> str:
    size, letter = next(((size, letter) for size, letter in ((1e6, "M"), (1e3, "k")) if abs(value) >= size), (1, ""))
    return f"{round(value / size, 12) + 0.0:g}{letter}".replace("-", "−")
