import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlexp.core.normalizer import Moments, ObservationNormalizer
from rlexp.core.observations import ObservationCodec
from rlexp.core.progress import Every, Progress
from rlexp.core.schedules import schedule
from rlexp.core.streams import stream


@pytest.mark.parametrize(
    ("given_as", "values"),
    [
        (3e-4, [3e-4] * 3),
        ("lin_4e-4", [4e-4, 2e-4, 0]),
        ({"start": 1, "end": 0.2, "fraction": 0.25}, [1, 0.2, 0.2]),
        ({"type": "cosine", "start": 2, "end": 1}, [2, 1.5, 1]),
        ({"type": "exponential", "start": 1, "fraction": 0.5}, [1, np.exp(-1), np.exp(-2)]),
    ],
)
def test_schedules_at_the_start_middle_and_end(given_as, values):
    assert [schedule()(given_as)(remaining) for remaining in (1, 0.5, 0)] == pytest.approx(values)


@pytest.mark.parametrize("bad", [-1, True, "lin_", "lin_nan", "fast", float("inf"), {"type": "step"}, {"strt": 1}, [1]])
def test_what_is_not_a_schedule(bad):
    with pytest.raises(ValueError, match="lin_3e-4"):
        schedule()(bad)


def test_schedules_hold_their_last_value_past_the_horizon():
    progress = Progress(100)
    progress.steps = 250
    assert progress.remaining == 0


@given(st.integers(1, 50), st.integers(1, 50))
def test_a_cadence_fires_once_for_each_mark_that_the_counter_passes(interval, jump):
    every, counts = Every(interval), range(jump, 500, jump)
    marks = {-(-mark // jump) * jump for mark in range(interval, 500, interval)}
    assert [count for count in counts if every.due(count)] == sorted(marks & set(counts))


def test_streams_depend_on_the_seed_and_the_name():
    draws = [
        stream(*key).random() for key in [(0, "env", 1), (1, "env", 0), (0, "env", 0), (0, "buffer"), (0, "env", 1)]
    ]
    assert len(set(draws)) == 4 and draws[0] == draws[-1]


def test_running_moments_equal_those_of_all_the_rows():
    rows, moments = np.random.default_rng(0).normal(3, 2, (1000, 2)), Moments(2)
    for part in np.split(rows, [1, 2, 10, 500]):
        moments.add(part)
    np.testing.assert_allclose([moments.mean, moments.variance], [rows.mean(0), rows.var(0)], rtol=1e-5)


def test_normalisation_clips_and_leaves_discrete_columns_alone():
    normalizer = ObservationNormalizer(ObservationCodec(spaces.Tuple([spaces.Box(-99, 99, (1,)), spaces.Discrete(50)])))
    normalizer.see(np.array([[4, 0], [6, 1]] * 500, "f"))
    np.testing.assert_allclose(normalizer(np.array([[7, 40], [99, 1]], "f")), [[2, 40], [10, 1]], rtol=1e-4)
