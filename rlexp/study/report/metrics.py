"""Which number scores a run, and which is drawn as its learning curve."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError, some, suggest
from rlexp.study.report.options import Options
from rlexp.study.report.records import EVALUATION, PUBLISHED, STEPS, TEST, TRAINING, Curve, Run
from rlexp.study.report.wording import printable

_RETURNS = {
    TEST: "test return",
    EVALUATION: "evaluation return",
    TRAINING: "training return",
    PUBLISHED: "published return",
    "best_eval_return_mean": "best evaluation return",
}
_IN_SUMMARY = {TEST: "test_return_mean"}


@dataclass(frozen=True)
class Metrics:
    """Another tool's run that lacks our kind of return is given the nearest kind it has, unless the user chose one."""

    score_name: str
    curve_name: str
    sign: float  # -1 where lower is better
    score_was_chosen: bool = False
    curve_was_chosen: bool = False
    has_unlike_scores: bool = False
    has_unlike_curves: bool = False

    @staticmethod
    def title_of(score_name: str) -> str:
        return printable("last " * (score_name in (EVALUATION, TRAINING)) + _RETURNS.get(score_name, score_name))

    @property
    def score_title(self) -> str:
        return "return" if self.has_unlike_scores else self.title_of(self.score_name)

    @property
    def curve_title(self) -> str:
        return "return" if self.has_unlike_curves else printable(_RETURNS.get(self.curve_name, self.curve_name))

    @property
    def share_units(self) -> bool:
        return {self.score_name, self.curve_name} <= set(_RETURNS) or self.curve_name in _curves_for(self.score_name)

    @property
    def curve_sign(self) -> float:
        return self.sign if self.share_units else 1.0

    def score_source(self, run: Run) -> str:
        return _source(run, self.score_name, self.score_was_chosen)

    def curve_source(self, run: Run) -> str:
        return _source(run, self.curve_name, self.curve_was_chosen)

    def scored_by(self, runs: Iterable[Run]) -> str:
        return " or ".join(dict.fromkeys(self.title_of(self.score_source(run)) for run in runs))

    def score(self, run: Run) -> float:
        return _score(run, self.score_source(run))

    def curve(self, run: Run, axis: str) -> Curve | None:
        return _curve(run, self.curve_source(run), axis)


def columns_needed(options: Options) -> set[str]:
    asked = {name for name in (options.metric, options.curve) if name}
    return {TEST, EVALUATION, TRAINING, *asked, *_curves_for(options.metric or TEST)}


def choose_metrics(runs: Sequence[Run], options: Options) -> Metrics:
    """One metric for all of rlexp's runs, since a test return and a training return cannot be ranked together."""

    def scored(run: Run, name: str) -> bool:
        return math.isfinite(_score(run, name))

    def drawn(run: Run, name: str) -> bool:
        return _curve(run, name, STEPS) is not None

    returns = [EVALUATION, TRAINING, PUBLISHED]
    score = _most_common(runs, [options.metric] if options.metric else [TEST, *returns], scored)
    if score is None:
        raise _unknown("metric", options.metric, runs)
    logged = _most_common(runs, [options.curve] if options.curve else _curves_for(score), drawn)
    if logged is None and options.curve:
        raise _unknown("curve", options.curve, runs)
    curve = logged or _most_common(runs, returns, drawn) or EVALUATION
    sign = -1.0 if options.lower_is_better else 1.0
    metrics = Metrics(score, curve, sign, bool(options.metric), curve in (options.curve, options.metric))
    return replace(
        metrics,
        has_unlike_scores=any(metrics.score_source(run) != score for run in runs),
        has_unlike_curves=any(metrics.curve_source(run) != curve for run in runs),
    )


def _source(run: Run, name: str, was_chosen: bool) -> str:
    if not run.tool or name not in (TEST, EVALUATION, TRAINING, PUBLISHED):
        return name
    stand_ins = [PUBLISHED] if was_chosen else [EVALUATION, TRAINING, PUBLISHED]
    return next((each for each in (name, *stand_ins) if each in run.logged), name)


def _curves_for(score: str) -> list[str]:
    if score in (TEST, _IN_SUMMARY[TEST], "best_eval_return_mean"):
        return [EVALUATION, TRAINING]
    return [f"eval/{score.removeprefix('test/')}" if score.startswith("test/") else score]


def _most_common(runs: Sequence[Run], names: list[str], has: Callable[[Run, str], bool]) -> str | None:
    """The first name that nearly as many runs have as any, so that one odd run does not change the report."""
    for voters in ([run for run in runs if not run.tool], runs):
        counts = {name: sum(has(run, name) for run in voters) for name in names}
        if most := max(counts.values()):
            return next(name for name in names if counts[name] >= 0.75 * most)
    return None


def _score(run: Run, name: str) -> float:
    """A field of the summary, or else the last value in a column. NaN if there is neither."""
    if is_number(value := run.summary.get(_IN_SUMMARY.get(name, name))):
        return float(value)  # type: ignore[arg-type]
    return float(run.logged[name].values[-1]) if name in run.logged else math.nan


def _curve(run: Run, name: str, axis: str) -> Curve | None:
    return run.logged[name].against(axis) if name in run.logged else None


def _unknown(key: str, name: str | None, runs: Sequence[Run]) -> RequestError:
    known = sorted({printable(column) for run in runs for column in run.logged})
    if key == "metric":
        known += sorted({field for run in runs for field, value in run.summary.items() if is_number(value)})
    lacking = f"has {key}={name}.{suggest(name, known)}" if name else "logged a return. Choose a score with metric=."
    faults = some((f"{run.folder}: {run.progress_fault}" for run in runs if run.progress_fault), 2, "; ")
    return RequestError(
        f"No finished run {lacking} There are: {some(known, 60)}." + (f" {printable(faults)}." if faults else "")
    )
