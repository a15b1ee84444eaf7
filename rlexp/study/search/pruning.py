"""Whether a trial is worth more steps."""

from collections.abc import Mapping, Sequence

import numpy as np

MARKS = 10
"""Trials are compared at each tenth of each seed's run. Point 23 is the fourth tenth of the third seed."""

_FIRST_MARK = 3  # earlier evaluations would favour settings that learn fast and end low
_QUANTILE_IN_A_RUN, _QUANTILE_AFTER_IT = 0.5, 0.75  # a final test says more than an evaluation of a few episodes


def is_behind(series: Mapping[int, float], finished: Sequence[Mapping[int, float]]) -> bool:
    """Whether the newest point of a trial's series is too low among the finished trials' values at that point.

    Optuna's own pruners judge a series by its highest value. Each seed starts untrained, so the end of the first seed
    would shield a trial from every later comparison.
    """
    point = max(series)
    rivals = [other[point] for other in finished if point in other]
    if point % MARKS < _FIRST_MARK or not rivals:
        return False
    quantile = _QUANTILE_AFTER_IT if point % MARKS == MARKS - 1 else _QUANTILE_IN_A_RUN
    return bool(series[point] < np.quantile(rivals, quantile))
