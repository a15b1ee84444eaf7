"""The space in which a hierarchy's levels set each other goals. Inside rlexp, goals are scaled to [−1, 1]."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.checks import KeyGroup, number, whole
from rlexp.core.errors import RequestError
from rlexp.core.goals import GoalColumns, GoalRules, has_goals
from rlexp.core.imports import locate
from rlexp.core.observations import ObservationCodec

_LARGEST_REAL_BOUND = 1e30
_HALVINGS = 20  # a tolerance is found to a millionth of the range


def _one_or_each(check: Callable[[Any], float], what: str) -> Callable[[Any], list[float]]:
    def checked(value: Any) -> list[float]:
        try:
            return [check(item) for item in (value if isinstance(value, list) and value else [value])]
        except ValueError:
            raise ValueError(f"{what}, or a list with one for each coordinate of the goal") from None

    return checked


Point = Annotated[list[float], _one_or_each(number(), "a number")]
Tolerance = Annotated[list[float], _one_or_each(number(above=0), "a number above 0")]
Spread = Annotated[list[float], _one_or_each(number(0), "a number of at least 0")]


@dataclass(frozen=True)
class GoalSettings(KeyGroup):
    """In the environment's own units. What is None comes from the environment."""

    goal: Point | None = None
    tolerance: Tolerance | None = None
    subgoal_tolerance: Tolerance | None = None
    projection: list[Annotated[int, whole(0)]] | dict[str, Any] | None = None
    goal_low: Point | None = None
    goal_high: Point | None = None


class GoalSpace:
    def __init__(self, codec: ObservationCodec, settings: GoalSettings) -> None:
        self.settings = settings
        self._columns = GoalColumns(codec) if has_goals(codec) else None
        if self._columns is None and (settings.goal is None or settings.tolerance is None):
            raise RequestError(
                "HAC needs a goal, and these observations have no achieved_goal and desired_goal. Set algo.goal and "
                "algo.tolerance, with algo.projection for the values that they refer to, or use a goal environment."
            )
        self._project, low, high = self._projection(codec)
        self.width = len(low)
        if settings.goal is None and self._columns is not None:
            given = math.prod(self._columns.field.space.shape or ())
            if given != self.width:
                raise RequestError(f"algo.projection gives {self.width} values, and desired_goal has {given}.")
        low = low if settings.goal_low is None else self.each("goal_low", settings.goal_low)
        high = high if settings.goal_high is None else self.each("goal_high", settings.goal_high)
        if not ((low < high) & (np.maximum(-low, high) < _LARGEST_REAL_BOUND)).all():
            raise RequestError(
                f"Subgoals need a finite range, and theirs is from {low} to {high}. "
                "Set algo.goal_low and algo.goal_high."
            )
        self._middle, self.half_range = ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)
        self._goal = None if settings.goal is None else self._scaled(self.each("goal", settings.goal))

    def _projection(self, codec: ObservationCodec) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray, np.ndarray]:
        """φ for rows of observations, and the bounds of what it gives."""
        chosen, columns = self.settings.projection, self._columns
        if chosen is None and columns is not None:
            space = columns.field.space
            if columns.field.kind != "vector" or not isinstance(space, gym.Box):
                raise RequestError(f"HAC needs continuous goals, and these are {space}. Try buffer=her.")
            return partial(_values, columns, columns.achieved), space.low.ravel(), space.high.ravel()
        boxes = [field.space for field in codec.fields if field.kind == "vector" and isinstance(field.space, gym.Box)]
        if len(boxes) < len(codec.fields):
            raise RequestError(
                f"HAC takes goals from observations that are all continuous values, unlike {codec.space}. "
                "Add a wrapper in env.wrappers that gives achieved_goal and desired_goal, and set no algo.projection."
            )
        if isinstance(chosen, dict):
            project = _own_projection(chosen)
            unbounded = np.full(project(codec.rows(1)).shape[1], np.inf)
            return project, -unbounded, unbounded
        picked = np.arange(codec.width) if chosen is None else np.array(chosen, np.int64)
        if not picked.size or picked.max() >= codec.width:
            raise RequestError(f"algo.projection must list positions from 0 to {codec.width - 1}, unlike {chosen}.")
        low, high = (np.concatenate([getattr(box, end).ravel() for box in boxes]) for end in ("low", "high"))
        return (lambda rows: rows.take(picked, axis=1)), low[picked], high[picked]

    def each(self, key: str, values: list[float]) -> np.ndarray:
        """A setting's value for each coordinate."""
        if len(values) not in (1, self.width):
            raise RequestError(
                f"algo.{key} has {len(values)} values, and a goal has {self.width} coordinates. "
                "Give one for each, or choose the coordinates with algo.projection."
            )
        return np.full(self.width, values, np.float32)

    def _scaled(self, points: np.ndarray) -> np.ndarray:
        return (points - self._middle) / self.half_range

    def achieved(self, rows: np.ndarray) -> np.ndarray:
        """φ(s) for each row of raw observations."""
        return self._scaled(self._project(rows))

    def desired(self, rows: np.ndarray) -> np.ndarray:
        """The task's goal for each row."""
        if self._goal is not None:
            return np.tile(self._goal, (len(rows), 1))
        assert self._columns is not None
        return self._scaled(_values(self._columns, self._columns.desired, rows))

    def states(self, rows: np.ndarray) -> np.ndarray:
        """The rows without `desired_goal`. A level must see only its own goal, or hindsight could not change it."""
        if self._columns is not None:
            rows = rows.copy()
            rows[:, self._columns.desired] = 0
        return rows

    def tolerances(self, levels: int) -> np.ndarray:
        """(levels, width), scaled like goals."""
        assert self.settings.tolerance is not None
        top = self.each("tolerance", self.settings.tolerance)
        below = self.each("subgoal_tolerance", self.settings.subgoal_tolerance or self.settings.tolerance)
        return np.array([*[below] * (levels - 1), top]) / self.half_range

    def measure_tolerance(self, make_env: Callable[[], Any]) -> list[float]:
        """The half-widths of a box round a goal in which the environment pays what it pays at the goal itself."""
        if self.settings.projection is not None:
            raise RequestError("algo.projection needs algo.tolerance, in the units that it gives.")
        rules = GoalRules(make_env, "Set algo.tolerance.")
        goal = rules.example[1:].astype(np.float64)
        at_goal = rules.reward(goal, goal)

        def reach(direction: np.ndarray) -> float:
            """How far along ±`direction` the reward stays the same, as a fraction."""
            inside, outside = 0.0, 1.0
            for _ in range(_HALVINGS):
                middle = (inside + outside) / 2
                offset = middle * direction.reshape(goal.shape)
                same = all(rules.reward(goal + sign * offset, goal) == at_goal for sign in (1, -1))
                inside, outside = (middle, outside) if same else (inside, middle)
            return inside

        sides = np.array([reach(axis) for axis in np.diag(self.half_range)])
        if sides.min() < 1e-4:
            raise RequestError(
                "compute_reward changes with any step away from the goal, so it shows no tolerance. Set algo.tolerance."
            )
        sides = sides * self.half_range
        return [float(side) for side in sides * reach(sides)]  # a ball's box must shrink until its corners fit


def _values(goals: GoalColumns, columns: slice, rows: np.ndarray) -> np.ndarray:
    return goals.decode(rows[:, columns]).reshape(len(rows), -1).astype(np.float32)


def _own_projection(blueprint: dict[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
    arguments = dict(blueprint)
    if "_target_" not in arguments:
        raise RequestError(f"algo.projection is a list of positions or has a _target_, unlike {blueprint}.")
    function = locate(arguments.pop("_target_"))
    return lambda rows: np.array([np.ravel(function(row.copy(), **arguments)) for row in rows], np.float32)
