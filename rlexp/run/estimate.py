"""What a run will cost, from its first seconds."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from rlexp.run.assembly import Backend
from rlexp.run.evaluation import Abandoned
from rlexp.run.launch import launch
from rlexp.run.plan import Plan, Settings
from rlexp.run.run import Run

_ENOUGH_SECONDS, _MOST_SECONDS = 1.5, 20.0
_EPISODES = 3


@dataclass(frozen=True)
class Cost:
    setup: float  # seconds, as are the next two
    training: float
    evaluation: float
    bytes: float
    is_a_floor: bool  # some part was too slow to be timed


class _Timed(BaseException):
    """Ends the trial with nothing saved, and passes any `except Exception` in the user's code."""


def estimate(plan: Plan, backend: Backend, folder: Path, steps_without_updates: int) -> Cost:
    """Trains in `folder`, which the caller throws away. `plan` should have a short warm-up.

    It takes over the process, whose peak memory it reads.
    """
    wanted, costs = plan.settings, []
    untimed = replace(wanted.eval, every_steps=0, every_episodes=0, every_seconds=0, every_updates=0, stop_at=None)
    trial = replace(wanted, eval=untimed, limits=replace(wanted.limits, max_epochs=None))

    def loop(trainer: Any, run: Run) -> None:
        costs.append(_Trial(run, wanted).cost(lambda: backend.loop(trainer, run), steps_without_updates))
        raise _Timed

    with suppress(_Timed):
        launch(replace(plan, settings=trial, outputs=[]), backend._replace(loop=loop), folder, perf_counter())
    return costs[0]


class _Trial:
    def __init__(self, run: Run, wanted: Settings) -> None:
        self._run, self._wanted = run, wanted
        self._on_the_data_set = self._before = (0.0, 0)  # seconds of updates, and their number

    def cost(self, train: Callable[[], None], steps_without_updates: int) -> Cost:
        run, limits = self._run, self._wanted.limits
        run.now_and_then.append(self._look)
        train()
        clock, progress, facts = run.clock.seconds(), run.progress, run.trainer.facts()
        if progress.offline_total and not self._before[1]:  # it got through the data set's updates
            self._on_the_data_set = clock["update"], facts["updates"]
        seconds, updates = clock["update"] - self._before[0], facts["updates"] - self._before[1]
        rate = facts["updates_per_step"] or updates / max(1, progress.steps)
        training = progress.offline_total * self._on_the_data_set[0] / max(1, self._on_the_data_set[1])
        training += limits.steps * clock["collect"] / max(1, progress.steps)
        training += max(0, limits.steps - steps_without_updates) * rate * seconds / max(1, updates)
        evaluation = self._evaluation_seconds()
        memory = _peak_bytes() + run.trainer.replay_bytes(limits.steps) - run.trainer.replay_bytes(progress.steps)
        is_a_floor = evaluation is None or not (updates or progress.steps >= limits.steps)
        return Cost(clock["setup"], min(training, limits.max_seconds or training), evaluation or 0, memory, is_a_floor)

    def _look(self) -> None:
        run, progress, updates = self._run, self._run.progress, self._run.trainer.facts()["updates"]
        if progress.offline_updates < progress.offline_total:
            if run.clock.training > _ENOUGH_SECONDS:
                self._before = run.clock.seconds()["update"], updates
                self._on_the_data_set = self._before[0], progress.offline_updates
                progress.offline_updates = progress.offline_total
                run.timetable.check_limits()
        elif run.clock.training - self._before[0] > (_ENOUGH_SECONDS if updates > self._before[1] else _MOST_SECONDS):
            run.stop()

    def _evaluation_seconds(self) -> float | None:
        """A trained policy's episodes may be far longer than these, so each counts as its time limit."""
        settings, steps = self._wanted.eval, self._wanted.limits.steps
        times = 10 if settings.every_steps is None else steps // settings.every_steps if settings.every_steps else 0
        if not (episodes := times * settings.episodes + self._wanted.test.episodes):
            return 0
        evaluator, policy = self._run.scorer.evaluator(), self._run.trainer.policy
        began, count = perf_counter(), max(_EPISODES, evaluator.at_once)
        try:
            played = evaluator.play(policy, count, 0, "eval", abandon=lambda: perf_counter() > began + _MOST_SECONDS)
        except Abandoned:
            return None
        total = sum(episode.length for episode in played)
        return episodes * (evaluator.longest_episode or total / count) * (perf_counter() - began) / total


def _peak_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
