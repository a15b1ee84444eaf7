"""When to evaluate, log, save and stop."""

import math
from dataclasses import astuple

from rlexp.core.errors import RequestError
from rlexp.core.progress import Every, Progress
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.run.clock import Clock
from rlexp.run.plan import Plan

_OFFLINE_UPDATES_PER_ROW = 100
_AUTO_SECONDS = 60.0
_AUTO_COST = 0.01  # a large buffer is saved less often, so that saving takes this share of the time at most


def seconds_between_saves(seconds_taken: float) -> float:
    """For `checkpoint.every_seconds=auto`, given how long the last save took."""
    return max(_AUTO_SECONDS, seconds_taken / _AUTO_COST)


class Timetable(Stateful):
    """What falls due stays in `due` until it is done, so a stop in between neither skips nor repeats it."""

    saved = Saved(
        due="due",
        epochs="epochs",
        stopped_by="stopped_by",
        limits="_limits",
        cadences="_cadences",
        offline_cadences="_offline_cadences",
    )
    newer = ("offline_cadences",)

    def __init__(self, plan: Plan, progress: Progress, clock: Clock) -> None:
        self._progress, self._clock = progress, clock
        self._settings = settings = plan.settings
        evaluation, logs = settings.eval, settings.log
        eval_steps, log_steps = evaluation.every_steps, logs.every_steps
        eval_updates, log_updates = evaluation.every_updates, logs.every_updates
        if eval_updates is None:
            eval_updates = 0 if eval_steps == 0 or evaluation.every_seconds else math.ceil(progress.offline_total / 10)
        if log_updates is None:
            log_updates = 0 if log_steps == 0 else _OFFLINE_UPDATES_PER_ROW
        span = plan.horizon or settings.limits.steps  # a run that began with no steps may be extended
        if eval_steps is None:  # the defaults give way to an interval in another unit
            eval_steps = 0 if evaluation.every_episodes or evaluation.every_seconds else max(1, span // 10)
        if log_steps is None:
            log_steps = 0 if logs.every_episodes else max(1, span // 100)
        eval_intervals = [eval_steps, evaluation.every_episodes, evaluation.every_seconds]
        eval_intervals += [eval_updates] if progress.offline_total else []
        self.evaluates = evaluation.episodes > 0 and any(eval_intervals)
        if settings.limits.max_epochs and not self.evaluates:
            raise RequestError("max_epochs counts timed evaluations, which are off. Set eval.every_steps.")
        self._cadences = {
            "eval_steps": Every(eval_steps if self.evaluates else 0),
            "eval_episodes": Every(evaluation.every_episodes if self.evaluates else 0),
            "eval_seconds": Every(evaluation.every_seconds if self.evaluates else 0),
            "log_steps": Every(log_steps),
            "log_episodes": Every(logs.every_episodes),
            "save_steps": Every(settings.checkpoint.every_steps),
        }
        self._offline_cadences = {
            "evaluate": Every(eval_updates if self.evaluates else 0),
            "log": Every(log_updates),
            "save": Every(settings.checkpoint.every_updates),
        }
        self.due: list[str] = []
        self.epochs = 0
        self.stopped_by: str | None = None
        self._limits = [*astuple(settings.limits), evaluation.stop_at]
        self._limits += [progress.offline_total] if progress.offline_total else []
        self._save_at = math.inf

    def note_save(self, seconds_taken: float) -> None:
        every = self._settings.checkpoint.every_seconds
        wait = seconds_between_saves(seconds_taken) if every == "auto" else every or math.inf
        self._save_at = self._clock.elapsed + wait

    def rows_until_due(self) -> float:
        """The fewest transitions after which a count can make something due. Each ends at most one episode."""
        limits, marks = self._settings.limits, {name: cadence.next_mark for name, cadence in self._cadences.items()}
        steps = min(limits.steps, marks["eval_steps"], marks["log_steps"], marks["save_steps"])
        episodes = min(limits.max_episodes or math.inf, marks["eval_episodes"], marks["log_episodes"])
        return min(steps - self._progress.steps, episodes - self._progress.episodes)

    def advance(self) -> None:
        """Called after one vector step or more. `|` and not `or`, since every cadence must see every count."""
        steps, episodes, cadences = self._progress.steps, self._progress.episodes, self._cadences
        evaluate = cadences["eval_steps"].due(steps) | cadences["eval_episodes"].due(episodes)
        if evaluate | cadences["eval_seconds"].due(self._clock.training):
            self.due.append("evaluate")
        if cadences["log_steps"].due(steps) | cadences["log_episodes"].due(episodes):
            self.due.append("log")
        if cadences["save_steps"].due(steps) or self._clock.elapsed >= self._save_at:
            self.due.append("save")
        self.check_limits()

    def advance_offline(self, stage_ended: bool) -> None:
        """Called after each update on a data set. A stage ends with a row, so no mean mixes two of them."""
        cadences, done = self._offline_cadences, self._progress.offline_updates
        due = {job: cadence.due(done) for job, cadence in cadences.items()}
        due["evaluate"] |= self._cadences["eval_seconds"].due(self._clock.training)
        due["evaluate"] |= stage_ended and cadences["evaluate"].interval > 0
        due["log"] |= stage_ended
        due["save"] |= self._clock.elapsed >= self._save_at
        self.due += [job for job, is_due in due.items() if is_due]
        self.check_limits()

    def check_limits(self) -> None:
        limits = self._settings.limits
        if self.stopped_by:
            return
        if self._progress.steps >= limits.steps and self._progress.offline_updates >= self._progress.offline_total:
            self.stopped_by = "steps"
        elif limits.max_episodes and self._progress.episodes >= limits.max_episodes:
            self.stopped_by = "max_episodes"
        elif limits.max_epochs and self.epochs >= limits.max_epochs:
            self.stopped_by = "max_epochs"
        elif limits.max_seconds and self._clock.running >= limits.max_seconds:
            self.stopped_by = "max_seconds"

    def load_state_dict(self, state: Tree) -> None:
        limits = self._limits
        super().load_state_dict(state)
        if self._limits != limits:  # the run was given other limits, so its reason to stop is looked at afresh
            self._limits, self.stopped_by = limits, None
