"""Putting environments on one scale, so that their scores can be pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rlexp.core.errors import RequestError, some
from rlexp.study.report.metrics import Metrics
from rlexp.study.report.options import by_environment
from rlexp.study.report.records import STEPS, Run
from rlexp.study.report.wording import printable


@dataclass(frozen=True)
class Scale:
    zero: float = 0.0
    one: float = 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.zero == self.one:  # every run did the same
            return np.ones_like(values)
        return (values - self.zero) / (self.one - self.zero)


@dataclass(frozen=True)
class Normalisation:
    scores: dict[str, Scale]
    curves: dict[str, Scale]
    explanation: str


def normalise(
    runs: Mapping[str, Sequence[Run]], metrics: Metrics, reference: Mapping[str, tuple[float, float]]
) -> Normalisation:
    given = by_environment("reference", reference, runs, strict=False)
    if reference and (missing := [printable(env) for env in runs if env not in given]):
        raise RequestError(f"reference has no scores for {some(missing)}. Add them, as {missing[0]}:[WORST,BEST].")
    scores, curves = {}, {}
    for env, its_runs in runs.items():
        finals = np.array([metrics.score(run) for run in its_runs])
        drawn = [curve[1] for run in its_runs if (curve := metrics.curve(run, STEPS)) is not None]
        # The worst point of any curve stands for an untrained policy. The worst final score would blow up the noise
        # between runs that all solved the task.
        seen = np.concatenate([finals, *drawn]) if metrics.share_units else finals
        ends = (seen.min(), finals.max()) if metrics.sign > 0 else (seen.max(), finals.min())
        scores[env] = curves[env] = Scale(*map(float, given.get(env, ends)))
        if drawn and not metrics.share_units:
            curves[env] = Scale(min(map(np.min, drawn)), max(map(np.max, drawn)))
    if reference:
        how = "0 and 1 are the reference scores given for it."
    else:
        how = (
            f"0 is the worst value {'on any learning curve or score' if metrics.share_units else 'of any run'} here, "
            "and 1 is the best run's score. Other runs would move this scale; reference= fixes it."
        )
    return Normalisation(scores, curves, f"On each environment, {how}")
