"""The report's statistics against SciPy's and rliable's, on fixed data."""

import numpy as np
import pytest
from scipy import stats

from rlexp.study import statistics
from rlexp.study.statistics import first_reached, iqm, iqm_band, iqm_estimate, probability_of_improvement

_DATA = np.random.default_rng(7)
SKEWED, WIDE, NARROW = _DATA.exponential(100, 20), _DATA.normal(0, 30, 9), _DATA.normal(40, 1, 14)


def trimmed(*strata, axis=-1):
    return stats.trim_mean(np.concatenate(strata, axis=axis), 0.25, axis=axis)


def scipy_interval(strata, statistic, resamples):
    """SciPy resamples each of several samples apart, which is the stratified bootstrap."""
    result = stats.bootstrap(strata, statistic, n_resamples=resamples, method="percentile", rng=1)
    return tuple(result.confidence_interval)


@pytest.mark.parametrize("count", range(1, 14))
def test_iqm_is_the_trimmed_mean(count):
    assert iqm(SKEWED[:count]) == pytest.approx(trimmed(SKEWED[:count]))


@pytest.mark.parametrize("strata", [[SKEWED], [WIDE], [WIDE, NARROW], [SKEWED, WIDE, NARROW]])
def test_the_interval_agrees_with_scipy(strata):
    estimate, (low, high) = iqm_estimate(strata), scipy_interval(strata, trimmed, 50_000)
    assert estimate.value == pytest.approx(trimmed(*strata))
    # A 90% interval's ends would be 8% of the width away.
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=0.025 * (high - low))


def test_resampling_stays_within_each_environment():
    estimate = iqm_estimate([[0, 0, 0, 0], [1, 1, 1, 1]])
    assert (estimate.low, estimate.value, estimate.high) == (0.5, 0.5, 0.5)


def test_the_order_of_runs_does_not_matter_and_one_run_has_no_interval():
    assert iqm_estimate([SKEWED]) == iqm_estimate([SKEWED[::-1]])
    alone = iqm_estimate([[3.0]])
    assert alone.value == 3 and np.isnan([alone.low, alone.high]).all()


def test_a_band_has_each_points_interval():
    points = np.stack([SKEWED, 5 - 2 * SKEWED])
    for scores, value, *ends in zip(points, *iqm_band([points], 100_000), strict=True):
        low, high = scipy_interval([scores], trimmed, 100_000)
        assert value == pytest.approx(trimmed(scores))
        assert ends == pytest.approx([low, high], abs=0.025 * (high - low))


def test_the_probability_of_improvement_is_mann_whitneys_statistic():
    def chance(first, second, axis=-1):
        return stats.mannwhitneyu(first, second, axis=axis, method="asymptotic").statistic / (20 * 14)

    first, second = SKEWED.round(-1), NARROW.round(-1)  # with ties
    estimate = probability_of_improvement([first], [second])
    assert estimate.value == pytest.approx(chance(first, second))
    assert (estimate.low, estimate.high) == pytest.approx(scipy_interval([first, second], chance, 5_000), abs=0.026)
    assert probability_of_improvement([[1, 2, 3], [5]], [[0, 0], [5]]).value == 0.75


# A row for each environment. The expected values are what rliable 1.2.0 gave for the transpose.
NORMALISED = np.array(
    [
        [0.12, 0.31, 0.08, 0.44, 0.27, 0.19],
        [0.80, 0.95, 1.10, 0.61, 0.99, 0.73],
        [1.30, 0.70, 1.90, 1.05, 0.20, 1.48],
        [0.45, 0.05, 0.52, 0.38, 0.66, 0.41],
    ]
)


@pytest.mark.parametrize(
    ("name", "value", "ends"),
    [
        ("iqm", 0.58, (0.455, 0.6992)),
        ("mean", 0.65375, (0.525, 0.7721)),
        ("median", 0.6375, (0.5108, 0.7283)),
        ("optimality_gap", 0.4225, (0.3483, 0.5079)),
    ],
)
def test_an_aggregate_agrees_with_rliable(name, value, ends):
    estimate = getattr(statistics, f"{name}_estimate")(list(NORMALISED))
    assert estimate.value == pytest.approx(value)
    assert (estimate.low, estimate.high) == pytest.approx(ends, abs=0.025 * (ends[1] - ends[0]))


def test_the_performance_profile_agrees_with_rliable():
    band = statistics.performance_profile(list(NORMALISED), np.array([0.2, 0.5, 1.0]), 10_000)
    assert 24 * np.array(band) == pytest.approx(np.array([[19, 13, 5], [15, 10, 2], [22, 16, 8]]))


def test_a_threshold_is_reached_at_the_first_point_that_equals_it():
    steps, returns = np.array([10, 20, 30]), np.array([1, 5, 2])
    assert [first_reached(steps, returns, threshold) for threshold in (0, 2, 5, 6)] == [10, 20, 20, np.inf]
