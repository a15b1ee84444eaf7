"""A run as a report sees it, whichever tool made it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from rlexp.study.report.settings import ENV, STAGE, Settings

STEPS, SECONDS, UPDATES = AXES = "time/total_timesteps", "time/time_elapsed", "time/offline_updates"
TEST, EVALUATION, TRAINING = "test/mean_reward", "eval/mean_reward", "rollout/ep_rew_mean"
PUBLISHED = "published"
"""A return from a table that does not say how it was measured."""

_MOST_POINTS = 500

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Logged:
    """The values of one metric, in order of steps."""

    values: np.ndarray
    axes: Mapping[str, np.ndarray]  # where each value lies; STEPS is always there
    origin: str = ""  # for another tool's return: what its last value is

    def against(self, axis: str) -> Curve | None:
        if axis not in self.axes:
            return None
        x = self.axes[axis]
        kept = np.isfinite(x) & np.isfinite(self.values)
        if axis == UPDATES:  # the count stands still once steps begin
            kept &= self.axes[STEPS] == 0
        if not kept.any():
            return None
        return np.maximum.accumulate(x[kept]) if axis == SECONDS else x[kept], self.values[kept]


def logged_in(columns: Mapping[str, np.ndarray], whole: Collection[str]) -> dict[str, Logged]:
    """Columns other than those in `whole` are only ever drawn, so a few hundred of their values are enough."""
    axes, found = {axis: columns[axis] for axis in AXES if axis in columns}, {}
    for name, values in columns.items():
        rows = np.flatnonzero(~np.isnan(values))
        if len(rows) > _MOST_POINTS and name not in whole:
            rows = rows[np.linspace(0, len(rows) - 1, _MOST_POINTS).round().astype(int)]
        if len(rows):
            its_axes = axes if len(rows) == len(values) else {axis: x[rows] for axis, x in axes.items()}
            found[name] = Logged(values[rows], its_axes)
    return found


@dataclass(eq=False)
class Run:
    folder: Path  # or the file of a published curve
    config: Settings  # every key
    settings: Settings  # those that tell groups apart
    summary: Settings
    task: Settings = field(default_factory=dict)  # the environment that scored it; empty if its tool does not say
    logged: dict[str, Logged] = field(default_factory=dict)
    progress_fault: str | None = None
    tool: str | None = None  # if rlexp did not make it
    env: str = ""  # the name of its task in this report
    env_spellings: tuple[str, ...] = ()  # what the user may call that task, the most exact first
    env_is_assumed: bool = False
    code: Mapping[str, list[str]] | None = None  # the hashes of the user's modules, if it has a record of them
    is_an_evaluation: bool = False  # of a saved policy, so that it has no curve

    @property
    def env_id(self) -> str | None:
        return None if (found := self.task.get(ENV, self.config.get(ENV))) is None else str(found)

    @property
    def seed(self) -> object:
        return self.config.get("seed")

    @property
    def is_a_trial(self) -> bool:
        return str(self.settings.get(STAGE)).startswith("trial")


@dataclass(frozen=True)
class LeftOut:
    folder: Path
    state: Literal[
        "failed", "unfinished", "pruned", "damaged", "never started", "missing", "duplicate", "no score", "unrecognised"
    ]
    reason: str
    run: Run | None = None  # if its settings are known, so that its group can own up to it
