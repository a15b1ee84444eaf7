"""Putting runs' curves on common points, and smoothing them. `page.js` smooths in the same way."""

from collections.abc import Iterable, Sequence

import numpy as np

from rlexp.study.report.records import Curve

MOST_POINTS = 100


def drawable(curves: Iterable[Curve | None]) -> list[Curve]:
    """Learning from a data set takes no steps, so of all its values at step 0 only the last is drawn there."""
    found = []
    for x, y in filter(None, curves):
        if x[-1] > 0:
            first = max(0, int(np.searchsorted(x, 0, side="right")) - 1)
            found.append((x[first:], y[first:]))
    return found


def common_points(curves: Sequence[Curve], most: int = MOST_POINTS) -> np.ndarray:
    """From where every run has a value to where the last one ends; the logged points themselves if they are few."""
    points = np.unique(np.concatenate([x for x, _ in curves]))
    points = points[points >= max(x[0] for x, _ in curves)]
    return points if len(points) <= most else np.linspace(points[0], points[-1], most)


def values_at(points: np.ndarray, curves: Sequence[Curve]) -> np.ndarray:
    """(points, runs)"""
    return np.stack([np.interp(points, x, y) for x, y in curves], axis=1)


def widest_spacing(grids: Iterable[np.ndarray]) -> float:
    """Smoothing makes a curve lag. Counted in this one unit, it makes all the curves of a panel lag alike."""
    return max((float(points[-1] - points[0]) / (len(points) - 1) for points in grids if len(points) > 1), default=1.0)


def smoothed(points: np.ndarray, values: np.ndarray, weight: float, spacing: float) -> np.ndarray:
    """TensorBoard's moving average: a value `spacing` earlier counts `weight` times as much."""
    if not weight:
        return values
    weights = np.tril(weight ** (np.abs(points[:, None] - points[None, :]) / spacing))
    return np.asarray(weights @ values / weights.sum(axis=1, keepdims=True))
