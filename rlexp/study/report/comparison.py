"""The numbers of a report: one table for each environment, and one that pools them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from rlexp.core.errors import RequestError, some
from rlexp.study.report.groups import Group, form_groups, full_key
from rlexp.study.report.labels import Labels, give_colours
from rlexp.study.report.metrics import Metrics, choose_metrics, columns_needed
from rlexp.study.report.options import Options, by_environment
from rlexp.study.report.records import SECONDS, STEPS, UPDATES, LeftOut, Run
from rlexp.study.report.runs import read_runs
from rlexp.study.report.scales import Normalisation, Scale, normalise
from rlexp.study.report.settings import Baselines
from rlexp.study.report.tasks import name_tasks
from rlexp.study.report.wording import printable
from rlexp.study.statistics import (
    Estimate,
    first_reached,
    iqm_estimate,
    mean_estimate,
    median_estimate,
    optimality_gap_estimate,
    probability_of_improvement,
)

LEADERS = 8
"""How many groups are compared pair by pair, and drawn together."""


@dataclass(frozen=True)
class Reaching:
    """Medians over all the runs that have a curve. Infinite unless more than half of them got there."""

    reached: int
    runs: int
    steps: float
    seconds: float
    updates: float  # on a data set; NaN unless the runs took no steps


@dataclass(eq=False)
class Row:
    group: Group
    runs: dict[str, list[Run]]  # by environment
    strata: list[np.ndarray]  # their scores
    aggregates: dict[str, Estimate]  # iqm, mean, median and, where scores have a scale, optimality_gap
    reaching: Reaching | None

    @property
    def iqm(self) -> Estimate:
        return self.aggregates["iqm"]

    @property
    def all_runs(self) -> list[Run]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def seeds(self) -> list[int]:
        return [len({run.seed for run in runs}) for runs in self.runs.values()]

    @property
    def left_out(self) -> int:
        """Seeds that were started and have no score, in this row's environments."""
        counted = {(env, run.seed) for env, runs in self.runs.items() for run in runs}
        started = {(entry.run.env, entry.run.seed) for entry in self.group.left_out if entry.run is not None}
        return sum(env in self.runs for env, _ in started - counted)


@dataclass
class Table:
    title: str
    rows: list[Row]  # the best first
    threshold: float | None = None
    normalisation: Normalisation | None = None  # if it pools environments
    beats: dict[tuple[Row, Row], Estimate] = field(default_factory=dict)  # among the leaders, and the best against all


@dataclass
class Comparison:
    roots: Sequence[Path]
    options: Options
    metrics: Metrics
    groups: list[Group]  # in order of their numbers
    environments: list[Table]
    pooled: Table | None
    left_out: list[LeftOut]

    @property
    def tables(self) -> list[Table]:
        return [self.pooled, *self.environments] if self.pooled else self.environments

    @property
    def has_overall(self) -> bool:
        """Whether the first table speaks for the whole report."""
        return self.pooled is not None or len(self.environments) == 1

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for runs in group.runs.values() for run in runs]

    def score_title(self, table: Table) -> str:
        return f"{'normalised ' * bool(table.normalisation)}{self.metrics.score_title}"


def compare(roots: Sequence[Path], options: Options, baselines: Baselines) -> Comparison:
    finished, left_out = read_runs(roots, columns_needed(options))
    if not finished:
        raise _nothing_to_compare(roots, left_out)
    metrics, scored = choose_metrics(finished, options), []
    for run in finished:
        if math.isfinite(metrics.score(run)):
            scored.append(run)
        elif run.progress_fault:
            left_out.append(LeftOut(run.folder, "damaged", run.progress_fault, run))
        else:
            left_out.append(LeftOut(run.folder, "no score", f"has no {metrics.score_name}; try another metric=", run))
    groups = _named_groups(scored, left_out, options, baselines)

    runs_on: dict[str, list[Run]] = defaultdict(list)
    for group in groups:
        for env, runs in group.runs.items():
            runs_on[env] += runs
    envs = sorted(runs_on)
    if isinstance(options.threshold, Mapping):
        thresholds = by_environment("threshold", options.threshold, runs_on, strict=True)
    else:
        thresholds = {} if options.threshold is None else dict.fromkeys(envs, options.threshold)
    references = by_environment("reference", options.reference, runs_on, strict=False)
    scales = {env: Scale(*ends) for env, ends in references.items()}
    tables = [_table(printable(env), groups, [env], metrics, thresholds.get(env), scales.get(env)) for env in envs]
    pooled = None
    if len(envs) > 1 and any(len(group.runs) == len(envs) for group in groups):
        normalisation = normalise({env: runs_on[env] for env in envs}, metrics, options.reference)
        pooled = _table(f"{len(envs)} environments pooled", groups, envs, metrics, normalisation=normalisation)

    ranked = [row.group for table in [*([pooled] if pooled else []), *tables] for row in table.rows]
    groups = list(dict.fromkeys([*ranked, *groups]))
    for number, group in enumerate(groups, 1):
        group.number = number
    give_colours(groups, LEADERS)
    left_out.sort(key=lambda entry: (entry.state, entry.folder))
    return Comparison(roots, options, metrics, groups, tables, pooled, left_out)


def _named_groups(scored: list[Run], left_out: list[LeftOut], options: Options, baselines: Baselines) -> list[Group]:
    everyone, labels = [*scored, *(entry.run for entry in left_out if entry.run)], Labels(options.labels)
    keys = None if options.group_by is None else [full_key(key, everyone) for key in options.group_by]
    name_tasks(everyone, not_of_the_task=keys or ())
    labels.rename_tasks(everyone)
    groups = form_groups(scored, left_out, keys, baselines)
    labels.rename_groups(groups)
    if not options.labels_are_shared:
        labels.require_all_used()
    return groups


def _table(
    title: str,
    groups: list[Group],
    envs: list[str],
    metrics: Metrics,
    threshold: float | None = None,
    reference: Scale | None = None,
    normalisation: Normalisation | None = None,
) -> Table:
    scales, sign = (normalisation.scores, 1.0) if normalisation else ({envs[0]: Scale()}, metrics.sign)
    rows = []
    for group in groups:
        if all(env in group.runs for env in envs):
            runs = {env: group.runs[env] for env in envs}
            strata = [scales[env](np.array([metrics.score(run) for run in runs[env]])) for env in envs]
            reaching = None if threshold is None else _reaching(runs[envs[0]], metrics, threshold)
            aggregates = {"iqm": iqm_estimate(strata), "mean": mean_estimate(strata), "median": median_estimate(strata)}
            if normalisation or reference:
                aggregates["optimality_gap"] = optimality_gap_estimate([reference(strata[0])] if reference else strata)
            rows.append(Row(group, runs, strata, aggregates, reaching))
    rows.sort(key=lambda row: (-sign * row.iqm.value, row.group.label))

    table = Table(title, rows, threshold, normalisation)
    for better, worse in [*combinations(rows[:LEADERS], 2), *((rows[0], row) for row in rows[LEADERS:])]:
        first, second = ([sign * scores for scores in row.strata] for row in (better, worse))
        chance = probability_of_improvement(first, second)
        table.beats[better, worse] = chance
        table.beats[worse, better] = Estimate(1 - chance.value, 1 - chance.high, 1 - chance.low)
    return table


def _reaching(runs: list[Run], metrics: Metrics, threshold: float) -> Reaching:
    def times(x_name: str) -> list[float]:
        curves = [curve for run in runs if (curve := metrics.curve(run, x_name)) is not None]
        return [first_reached(x, metrics.curve_sign * y, metrics.curve_sign * threshold) for x, y in curves]

    steps, seconds = times(STEPS), times(SECONDS)
    is_offline = not any(run.summary["steps"] for run in runs)
    spans = ([], seconds, times(UPDATES)) if is_offline else (steps, seconds, [])
    medians = (float(np.median(values)) if values else math.nan for values in spans)
    return Reaching(int(np.isfinite(steps).sum()), len(steps), *medians)


def _nothing_to_compare(roots: Sequence[Path], left_out: list[LeftOut]) -> RequestError:
    if all(entry.state == "unrecognised" for entry in left_out):
        why = f" It {left_out[0].reason}." if len(left_out) == 1 else ""
        return RequestError(f"There are no runs in {some(roots)}.{why} Name the folder that out= named, or outputs.")
    reasons = some((printable(f"{entry.folder} ({entry.state}): {entry.reason}") for entry in left_out), 10, "\n  ")
    return RequestError(
        f"No run in {some(roots)} has finished training. Resume or repeat them, and report again.\n  {reasons}"
    )
