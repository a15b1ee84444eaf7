"""Which number scores a run, and which is drawn as its learning curve."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError, some, suggest
from rlexp.study.report.options import Options
from rlexp.study.report.progress import SECONDS, STEPS
from rlexp.study.report.runs import Run
from rlexp.study.report.wording import printable

TEST, EVALUATION, TRAINING = "test/mean_reward", "eval/mean_reward", "rollout/ep_rew_mean"
_RETURNS = {
    TEST: "test return",
    EVALUATION: "evaluation return",
    TRAINING: "training return",
    "best_eval_return_mean": "best evaluation return",
}
_IN_SUMMARY = {TEST: "test_return_mean"}


@dataclass(frozen=True)
class Metrics:
    score_name: str
    curve_name: str
    sign: float  # -1 where lower is better

    @property
    def score_title(self) -> str:
        last = "last " if self.score_name in (EVALUATION, TRAINING) else ""
        return printable(last + _RETURNS.get(self.score_name, self.score_name))

    @property
    def curve_title(self) -> str:
        return printable(_RETURNS.get(self.curve_name, self.curve_name))

    @property
    def share_units(self) -> bool:
        return {self.score_name, self.curve_name} <= set(_RETURNS) or self.curve_name in _curves_for(self.score_name)

    @property
    def curve_sign(self) -> float:
        return self.sign if self.share_units else 1.0

    def score(self, run: Run) -> float:
        return _score(run, self.score_name)

    def curve(self, run: Run, x_name: str) -> tuple[np.ndarray, np.ndarray] | None:
        return _curve(run, self.curve_name, x_name)


def columns_needed(options: Options) -> set[str]:
    asked = {name for name in (options.metric, options.curve) if name}
    return {TEST, EVALUATION, TRAINING, *asked, *_curves_for(options.metric or TEST)}


def choose_metrics(runs: Sequence[Run], options: Options) -> Metrics:
    """One metric for all runs, since a test return and a training return cannot be ranked together."""

    def scored(run: Run, name: str) -> bool:
        return math.isfinite(_score(run, name))

    def drawn(run: Run, name: str) -> bool:
        return _curve(run, name, STEPS) is not None

    score = _most_common(runs, [options.metric] if options.metric else [TEST, EVALUATION, TRAINING], scored)
    if score is None:
        raise _unknown("metric", options.metric, runs)
    logged = _most_common(runs, [options.curve] if options.curve else _curves_for(score), drawn)
    if logged is None and options.curve:
        raise _unknown("curve", options.curve, runs)
    curve = logged or _most_common(runs, [EVALUATION, TRAINING], drawn) or EVALUATION
    return Metrics(score, curve, -1.0 if options.lower_is_better else 1.0)


def _curves_for(score: str) -> list[str]:
    if score in (TEST, _IN_SUMMARY[TEST], "best_eval_return_mean"):
        return [EVALUATION, TRAINING]
    return [f"eval/{score.removeprefix('test/')}" if score.startswith("test/") else score]


def _most_common(runs: Sequence[Run], names: list[str], has: Callable[[Run, str], bool]) -> str | None:
    """The first name that nearly as many runs have as any, so that one odd run does not change the report."""
    counts = {name: sum(has(run, name) for run in runs) for name in names}
    return next((name for name in names if counts[name] and counts[name] >= 0.75 * max(counts.values())), None)


def _score(run: Run, name: str) -> float:
    """A field of the summary, or else the last value in a column. NaN if there is neither."""
    if is_number(value := run.summary.get(_IN_SUMMARY.get(name, name))):
        return float(value)  # type: ignore[arg-type]
    values = run.columns.get(name, np.empty(0))
    logged = values[~np.isnan(values)]
    return float(logged[-1]) if len(logged) else math.nan


def _curve(run: Run, name: str, x_name: str) -> tuple[np.ndarray, np.ndarray] | None:
    if name not in run.columns or x_name not in run.columns:
        return None
    x, y = run.columns[x_name], run.columns[name]
    if not (kept := np.isfinite(x) & np.isfinite(y)).any():
        return None
    return np.maximum.accumulate(x[kept]) if x_name == SECONDS else x[kept], y[kept]


def _unknown(key: str, name: str | None, runs: Sequence[Run]) -> RequestError:
    known = sorted({printable(column) for run in runs for column in run.column_names})
    if key == "metric":
        known += sorted({field for run in runs for field, value in run.summary.items() if is_number(value)})
    lacking = f"has {key}={name}.{suggest(name, known)}" if name else "logged a return. Choose a score with metric=."
    faults = some((f"{run.folder}: {run.progress_fault}" for run in runs if run.progress_fault), 2, "; ")
    return RequestError(
        f"No finished run {lacking} There are: {some(known, 60)}." + (f" {printable(faults)}." if faults else "")
    )
