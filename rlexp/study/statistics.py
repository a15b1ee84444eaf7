"""Statistics for a handful of seeds, after Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice".

A stratum is the scores of one environment. Resampling stays within each, so no environment gains or loses weight.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 10_000
_SEED = 0
_PERCENTILES = (2.5, 97.5)
_VALUES_AT_ONCE = 2_000_000

Band = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A value at each of several points, and the ends of its interval."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% percentile bootstrap interval. The ends are NaN where one run leaves nothing to resample."""

    value: float
    low: float
    high: float


def iqm(scores: ArrayLike) -> np.ndarray:
    """The mean of the last axis without its lowest and highest quarters, each rounded down to whole runs."""
    ordered = np.sort(np.asarray(scores, dtype=float), axis=-1)
    count = ordered.shape[-1]
    return np.asarray(ordered[..., count // 4 : count - count // 4].mean(axis=-1))


def iqm_estimate(strata: Sequence[ArrayLike], resamples: int = RESAMPLES) -> Estimate:
    return _estimate(strata, iqm, resamples)


def mean_estimate(strata: Sequence[np.ndarray]) -> Estimate:
    """The mean of the environments' means."""
    return _estimate(strata, lambda scores: _means(scores, strata).mean(axis=-1))


def median_estimate(strata: Sequence[np.ndarray]) -> Estimate:
    """The median of the environments' means. For a single environment that would be the mean, so it is of the runs."""
    return _estimate(strata, lambda scores: np.median(_means(scores, strata) if strata[1:] else scores, axis=-1))


def optimality_gap_estimate(strata: Sequence[np.ndarray]) -> Estimate:
    """How far the runs fall short of a normalised score of 1, on average. Passing 1 makes up for nothing."""
    return _estimate(strata, lambda scores: 1 - np.minimum(scores, 1).mean(axis=-1))


def performance_profile(strata: Sequence[np.ndarray], levels: np.ndarray, resamples: int) -> Band:
    """The fraction of all runs that score above each level."""
    above = [(np.sort(scores) > levels[:, None]).astype(float) for scores in strata]
    return _bootstrap(above, lambda runs: runs.mean(axis=-1), resamples)


def iqm_band(strata: Sequence[np.ndarray], resamples: int) -> Band:
    """The IQM and its interval at each point of a curve. A stratum is (points, runs)."""
    return _bootstrap(strata, iqm, resamples)


def _means(scores: np.ndarray, strata: Sequence[np.ndarray]) -> np.ndarray:
    """Of each environment, where the last axis holds one environment's runs after another's."""
    sizes = np.array([len(stratum) for stratum in strata])
    return np.asarray(np.add.reduceat(scores, sizes.cumsum() - sizes, axis=-1) / sizes)


def _estimate(
    strata: Sequence[ArrayLike], statistic: Callable[[np.ndarray], np.ndarray], resamples: int = RESAMPLES
) -> Estimate:
    """The same scores give the same interval, in whatever order the runs were found."""
    ordered = [np.sort(np.asarray(scores, dtype=float))[None] for scores in strata]
    return Estimate(*(float(each[0]) for each in _bootstrap(ordered, statistic, resamples)))


def _bootstrap(strata: Sequence[np.ndarray], statistic: Callable[[np.ndarray], np.ndarray], resamples: int) -> Band:
    """A stratum is (points, runs), and runs are resampled whole. `statistic` reduces the last axis."""
    values = np.concatenate(strata, axis=1)
    sizes = [stratum.shape[1] for stratum in strata]
    if min(sizes) < 2:
        return statistic(values), np.full(len(values), np.nan), np.full(len(values), np.nan)
    generator, starts = np.random.default_rng(_SEED), np.cumsum([0, *sizes[:-1]])
    resampled = []
    for count in _batches(resamples, values.size):
        runs = [start + generator.integers(size, size=(count, size)) for start, size in zip(starts, sizes, strict=True)]
        resampled.append(statistic(np.take(values, np.concatenate(runs, axis=1), axis=1)))  # (points, count)
    low, high = np.percentile(np.concatenate(resampled, axis=1), _PERCENTILES, axis=1)
    return statistic(values), low, high


def probability_of_improvement(
    first: Sequence[ArrayLike], second: Sequence[ArrayLike], resamples: int = 2_000
) -> Estimate:
    """The chance that a run of `first` scores above one of `second`, averaged over the strata. A tie counts half."""
    pairs = [(np.sort(np.asarray(a)), np.sort(np.asarray(b))) for a, b in zip(first, second, strict=True)]
    wins = [(np.sign(a[:, None] - b[None, :]) + 1) / 2 for a, b in pairs]
    value = float(np.mean([table.mean() for table in wins]))
    if min(min(table.shape) for table in wins) < 2:
        return Estimate(value, np.nan, np.nan)
    generator, total = np.random.default_rng(_SEED), np.zeros(resamples)
    for table in wins:
        ours, theirs = (_times_drawn(generator, size, resamples) for size in table.shape)
        total += ((ours @ table) * theirs).sum(axis=1) / table.size
    low, high = np.percentile(total / len(wins), _PERCENTILES)
    return Estimate(value, float(low), float(high))


def first_reached(x: np.ndarray, y: np.ndarray, threshold: float) -> float:
    """The first `x` at which `y` is at least the threshold. Never is infinity, so a median counts it as slowest."""
    reached = np.flatnonzero(y >= threshold)
    return float(x[reached[0]]) if len(reached) else np.inf


def _times_drawn(generator: np.random.Generator, size: int, resamples: int) -> np.ndarray:
    """(resamples, size): how often each run is in each resample."""
    drawn = generator.integers(size, size=(resamples, size)) + size * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _batches(resamples: int, values_in_each: int) -> Iterator[int]:
    size = max(1, _VALUES_AT_ONCE // values_in_each)
    return (min(size, resamples - done) for done in range(0, resamples, size))
