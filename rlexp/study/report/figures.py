"""What each figure shows, apart from how it is drawn, so that the page and the files agree."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rlexp.study.report.groups import Group
from rlexp.study.report.records import SECONDS, STEPS, UPDATES

AXIS_LABELS = {STEPS: "environment steps", SECONDS: "seconds", UPDATES: "updates on the data set"}
MOST_CURVES = 24

# Okabe and Ito's colours, which survive colour blindness, with a violet and a grey for their yellow and black.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b52ab", "#666666")
_LONGEST_NAME = 44


@dataclass(frozen=True)
class Style:
    name: str
    index: int
    full_name: str

    @classmethod
    def of(cls, group: Group) -> "Style":
        """A label that has to be cut takes the group's number, by which the table gives the rest."""
        name = group.label
        if len(name) > _LONGEST_NAME:
            whole_words = f"#{group.number} {name}"[:_LONGEST_NAME].rpartition(" ")[0]
            name = f"{whole_words} …" if whole_words.count(" ") > 1 else elided(f"#{group.number} {name}")
        return cls(name, group.colour, group.label)

    @property
    def colour(self) -> str:
        return _COLOURS[self.index % len(_COLOURS)]

    @property
    def dashes(self) -> int:
        """0 to 3, for lines that share a colour."""
        return self.index // len(_COLOURS) % 4


@dataclass
class Series:
    """Estimates at the positions `x`, with their intervals."""

    style: Style
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dots: tuple[np.ndarray, np.ndarray] = field(default_factory=lambda: (np.empty(0), np.empty(0)))  # single runs
    joined: bool = False
    shown: bool = True  # if not, only the page has it, behind a click on the legend


@dataclass
class Panel:
    kind: Literal["curves", "profile", "scores", "parameter"]  # scores lie on their side: `x` runs down the page
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    categories: list[str] | None = None  # the names of x = 0, 1, …
    log_x: bool = False
    threshold: float | None = None
    statistic: str = "IQM"

    @property
    def has_lines(self) -> bool:
        return self.kind in ("curves", "profile")

    @property
    def band_opacity(self) -> float:
        """Many bands on top of each other would hide the lines."""
        return 0.16 if len(self.series) <= 4 else 0.07


@dataclass
class Figure:
    name: str  # of its files
    title: str
    caption: str
    panels: list[Panel]
    heading: str | None = None  # the user's, drawn on the figure itself


def elided(text: str, length: int = _LONGEST_NAME) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
