"""How the loop takes its steps: one at a time, or as many as will fit before something falls due."""

import math
from time import perf_counter

import numpy as np

from rlexp.core.device_queue import DEVICE_QUEUE, Stopwatch
from rlexp.core.errors import RunError
from rlexp.core.transitions import Episode
from rlexp.engines.interleaving import interleave
from rlexp.envs.tally import Fault
from rlexp.run.run import Run
from rlexp.run.trainer import AgentTrainer

_SECONDS_BETWEEN_REPORTS = 0.05  # for signals, the progress bar and whatever goes by the clock


class OneStep:
    owes_a_report = plans = False

    def __init__(self, trainer: AgentTrainer, run: Run) -> None:
        self._trainer, self._envs, self._agent, self._run = trainer, trainer.envs, trainer.agent, run
        self._on_gpu = trainer.engine.device.type != "cpu"
        self._began, self._calls = 0.0, 0

    def collect(self) -> None:
        step = self._envs.step(self._agent.act(self._envs.obs))
        self._run.count(step)
        self._agent.observe(step)
        if self._on_gpu:
            self.settle_for_callbacks()

    def run_planned_rollouts(self) -> bool:
        """Whole rollouts with their updates, if it `plans`. False if none fits."""
        return False

    def begin_updates(self) -> None:
        self._began, self._calls = perf_counter(), self._agent.updater.calls

    def end_updates(self) -> None:
        clock, any_happened = self._run.clock, self._agent.updater.calls > self._calls
        clock.note_updates(perf_counter() - self._began, any_happened)
        if self._on_gpu and any_happened:
            DEVICE_QUEUE.time_work(self._trainer.engine.device, clock.note_late_updates)
            self.settle_for_callbacks()

    def report(self) -> None:
        self._run.do_what_is_due()

    def settle_for_callbacks(self) -> None:
        """A callback may keep a tensor of the state and look at it in any hook, so nothing may be left waiting."""
        if self._run.callbacks:
            self._trainer.engine.settle()


class ManySteps(OneStep):
    """For an agent with a collector. The run hears of episodes late, but before anything that depends on them."""

    def __init__(self, trainer: AgentTrainer, run: Run) -> None:
        super().__init__(trainer, run)
        assert trainer.agent.collector is not None and trainer.agent.context.tensor_envs is not None
        self._collector, self._tally = trainer.agent.collector, trainer.agent.context.tensor_envs.tally
        self._makes_steps = trainer.agent.context.shows_steps
        self._stopwatch = Stopwatch(trainer.engine.device) if self._on_gpu else None
        self._steps_left, self._report_at = 0, 0.0
        self.plans = not (self._on_gpu or run.callbacks) and trainer.engine.name != "eager"
        self._affordable = 1  # rollouts between two reports

    def _look_ahead(self) -> None:
        if not self.owes_a_report:
            self._steps_left = 1 if self._makes_steps else self._run.vector_steps_until_due(self._envs.n_envs)
            self.owes_a_report, self._report_at = True, perf_counter() + _SECONDS_BETWEEN_REPORTS

    def run_planned_rollouts(self) -> bool:
        agent, run, length, began = self._agent, self._run, self._agent.steps_per_rollout, perf_counter()
        self._look_ahead()
        if not length or not (rollouts := min(self._steps_left // length, self._affordable, agent.most_planned)):
            return False
        if self._collector.unread:
            self._count_episodes()
        plan = agent.plan(rollouts)
        seconds = interleave(plan.collecting + plan.learning)
        run.clock.note_updates(float(seconds[len(plan.collecting) :].sum()), True, rollouts)
        run.progress.steps += (rollouts - 1) * length * self._envs.n_envs
        run.begin_rollout()  # the last one, which is all that the run remembers
        run.progress.steps += length * self._envs.n_envs
        run.count_episodes(self._episodes_in(plan.reports)[1], rollouts * length)
        run.rows.episodes.close_rollout()
        self._steps_left -= rollouts * length
        self._affordable = math.ceil(rollouts * _SECONDS_BETWEEN_REPORTS / max(perf_counter() - began, 1e-6))
        return True

    def collect(self) -> None:
        agent, run, collector = self._agent, self._run, self._collector
        self._look_ahead()
        count = agent.collect(self._steps_left)
        self._steps_left -= count
        run.progress.steps += count * self._envs.n_envs
        agent.keep(count)
        if collector.unread.stop == collector.length or agent.waits_for_episodes or run.callbacks:
            self._count_episodes()

    def _episodes_in(self, reports: np.ndarray) -> tuple[list[int], list[Episode]]:
        """`reports` are those of the latest steps."""
        try:
            return self._tally.episodes(reports)
        except Fault as fault:
            if fault.by_policy:  # a NaN action is the symptom of an earlier NaN loss
                self._trainer.require_finite()
            step = self._run.progress.steps - (len(reports) - 1 - fault.step) * self._envs.n_envs
            raise RunError(f"At step {step:,}, {fault}. Mend the environment.") from None

    def _count_episodes(self) -> None:
        agent, run, rows, n_envs = self._agent, self._run, self._collector.unread, self._envs.n_envs
        times, episodes = self._episodes_in(self._collector.take_reports())
        if run.callbacks:
            self._collector.update_host()
            self._trainer.engine.settle()
        earlier_steps = max(0, len(rows) - agent.rollout_steps)  # than the present rollout
        earlier = sum(time < earlier_steps for time in times) if earlier_steps else 0
        agent.count_episodes(len(episodes) - earlier)
        if self._makes_steps:
            run.progress.steps -= n_envs
            run.count(self._collector.as_step(rows.start, episodes))
            return
        if earlier_steps:
            run.count_episodes(episodes[:earlier], earlier_steps)
            run.rows.episodes.close_rollout()
        if earlier_steps < len(rows):
            run.count_episodes(episodes[earlier:], len(rows) - earlier_steps)

    def begin_updates(self) -> None:
        super().begin_updates()
        if self._stopwatch is not None:
            self._stopwatch.press()

    def end_updates(self) -> None:
        if self._stopwatch is None:
            super().end_updates()
            return
        self._stopwatch.press()  # a GPU has steps and updates waiting together, so only it can time them apart
        self._run.clock.note_updates(0.0, self._agent.updater.calls > self._calls)
        self.settle_for_callbacks()

    def report(self) -> None:
        if self._steps_left and perf_counter() < self._report_at and not self._run.callbacks:
            return
        if self._collector.unread:
            self._count_episodes()
        self._collector.update_host()
        if self._stopwatch is not None:
            self._run.clock.note_late_updates(self._stopwatch.take())
        self.owes_a_report = False
        super().report()
