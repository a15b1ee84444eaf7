"""One run in progress: it is told of each step, and does whatever then falls due."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from rlexp.agents.agent import Stage
from rlexp.agents.policy import Origin, Policy
from rlexp.core import live
from rlexp.core.archive import require_storable
from rlexp.core.progress import Progress
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.core.transitions import Episode, Step
from rlexp.learners import Network, State
from rlexp.loggers.terminal import Terminal
from rlexp.run.callbacks import RolloutReport, load_states, states_of, warn_of_idle_hooks, warn_of_lost_states
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.clock import Clock
from rlexp.run.evaluation import Evaluator
from rlexp.run.folder import FINAL_POLICY
from rlexp.run.plan import Plan
from rlexp.run.rows import Rows
from rlexp.run.scoring import Scorer
from rlexp.run.signals import StopSignals
from rlexp.run.timetable import Timetable
from rlexp.run.trainer import Trainer
from rlexp.run.watchdog import Watchdog

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REDRAWS = 0.2


class Run(Stateful):
    """Callbacks get this object, and may use what `RunView` lists."""

    saved = Saved(
        progress="progress",
        trainer="trainer",
        timetable="timetable",
        clock="clock",
        rollout_began="_rollout_began",
        generators="_generators",
    )

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        named: Path,
        progress: Progress,
        clock: Clock,
        timetable: Timetable,
        trainer: Trainer,
        evaluator: Callable[[], Evaluator],
        terminal: Terminal,
    ) -> None:
        """`folder` is absolute, and `named` is the same as the user wrote it, for messages."""
        self.plan, self.config, self._settings = plan, plan.config, plan.settings
        self.folder, self.named = folder, named
        self.progress, self.clock, self.timetable, self.trainer = progress, clock, timetable, trainer
        self._terminal, self.callbacks, self._generators = terminal, plan.callbacks, GLOBAL_GENERATORS
        self.watchdog = Watchdog(plan.settings.checkpoint.grace_seconds)
        self.signals = StopSignals(on_first=self.watchdog.start)
        self.rows = Rows(plan, folder, progress, clock, terminal)
        self.scorer = Scorer(plan, folder, progress, clock, trainer, evaluator, self.rows, terminal, self.signals)
        self.logger = self.rows.logger
        self.after_save: list[Callable[[], None]] = []
        self.now_and_then: list[Callable[[], None]] = []  # a few times a second, between steps
        self._rollout_began, self._redraw_at = 0, 0.0
        warn_of_idle_hooks(self.callbacks)
        warn_of_lost_states(self.callbacks)

    @property
    def policy(self) -> Policy:
        """For callbacks. Training never reads a module's own tensors, so they are shared only on request."""
        policy = self.trainer.policy
        policy.network.show(policy.state)
        policy.origin = Origin(self.folder / FINAL_POLICY, self.scorer.about, self._networks, live.given())
        return policy

    def _networks(self) -> tuple[dict[str, Network], State]:
        return self.trainer.learner.networks, self.trainer.policy.state

    def stop(self, reason: str = "a callback") -> None:
        """End training after this step. The run then finishes as usual."""
        self.timetable.stopped_by = self.timetable.stopped_by or reason

    def start(self) -> None:
        self.clock.start_loop(self.progress.steps)
        self.timetable.note_save(0.0)
        self.timetable.check_limits()
        if self.rows.monitor is not None:
            self.rows.monitor.open()
        for callback in self.callbacks:
            callback.on_training_start(self)
        require_storable(self.state_dict())  # now, and not when there is a trained policy to lose
        self._clear_due()  # whatever the checkpoint left undone

    def finish(self) -> None:
        for callback in self.callbacks:
            callback.on_training_end(self)
        self.scorer.test()
        self.rows.write(self.trainer)

    # What the loop reports

    @property
    def goes_on(self) -> bool:
        return not (self.timetable.stopped_by or self.signals.received)

    def begin_rollout(self) -> None:
        self._rollout_began = self.progress.steps
        for callback in self.callbacks:
            callback.on_rollout_start(self)

    def count(self, step: Step) -> None:
        self.progress.steps += len(step.reward)
        self.progress.episodes += len(step.finished)
        self.rows.add(step)
        for callback in self.callbacks:
            if (goes_on := callback.on_step(self, step)) is not None and not goes_on:
                self.stop(type(callback).__name__)

    def vector_steps_until_due(self, n_envs: int) -> int:
        """How many may pass before the run must hear of them, but for what goes by the clock."""
        most = self.timetable.rows_until_due() / n_envs
        most = most if self.rows.monitor is None else min(most, self.rows.monitor.steps_left)
        return max(1, math.ceil(most)) if self.goes_on else 1

    def count_episodes(self, episodes: list[Episode], vector_steps: int) -> None:
        """In place of `count`, for steps that `progress` holds already."""
        self.progress.episodes += len(episodes)
        self.rows.add_episodes(episodes, vector_steps)

    def end_rollout(self) -> None:
        episodes, mean_return = self.rows.episodes.close_rollout()
        for callback in self.callbacks:
            self.timetable.check_limits()
            steps = self.progress.steps - self._rollout_began
            callback.on_rollout_end(self, RolloutReport(steps, episodes, mean_return, not self.timetable.stopped_by))

    def do_what_is_due(self) -> None:
        self.timetable.advance()
        if self.timetable.due:
            self._clear_due()
        if self._is_time_to_redraw():
            steps = self.progress.steps
            self._terminal.show_progress(steps, self.clock.speed(steps), self.rows.episodes.latest_return)

    def count_offline_update(self, stage: Stage, first: int) -> None:
        """`first` is how many updates came before this stage."""
        self.progress.offline_updates += 1
        done = self.progress.offline_updates - first
        self._terminal.stage = stage.name, done, stage.updates
        if stage.epoch_length and done % stage.epoch_length == 0:
            for callback in self.callbacks:
                callback.on_data_epoch_end(self, done // stage.epoch_length)
        self.timetable.advance_offline(done == stage.updates)
        if self.timetable.due:
            self._clear_due()
        if self._is_time_to_redraw():
            self._terminal.show_stage(self.progress.offline_updates / self.clock.training)

    def _is_time_to_redraw(self) -> bool:
        if (now := perf_counter()) <= self._redraw_at:
            return False
        self._redraw_at = now + _SECONDS_BETWEEN_REDRAWS
        for hook in self.now_and_then:
            hook()
        return True

    def _clear_due(self) -> None:
        due = self.timetable.due
        if "evaluate" in due:
            if self.timetable.evaluates and (self.progress.offline or not self.trainer.warming_up):
                self._evaluate()
                due += [] if "log" in due else ["log"]
            due.remove("evaluate")
        if self.timetable.stopped_by:
            return  # the ending saves and writes a row anyway
        if "log" in due:
            self.rows.write(self.trainer)
            due.remove("log")
        if "save" in due:
            self.save()

    def _evaluate(self) -> None:
        result, stop_at = self.scorer.evaluate(), self._settings.eval.stop_at
        self.timetable.epochs, self._redraw_at = self.timetable.epochs + 1, 0.0
        for callback in self.callbacks:
            callback.on_epoch_end(self, result)
        if stop_at is not None and result["mean_reward"] >= stop_at:
            self.stop("eval.stop_at")
        self.timetable.check_limits()

    def save(self) -> bool:
        """A failure to write leaves the earlier checkpoints, and is no reason to stop training."""
        self.trainer.require_finite()
        began, self.timetable.due = perf_counter(), [job for job in self.timetable.due if job != "save"]
        try:
            with self.clock.timing("checkpoint"):
                self.rows.csv.sync()
                progress, keep = self.progress, self._settings.checkpoint.keep
                Checkpoints(self.folder).save(progress.steps, self.state_dict(), keep, progress.offline_updates)
                for hook in self.after_save:
                    hook()
        except OSError as error:
            log.warning(f"Could not save a checkpoint at step {self.progress.steps:,}; earlier ones are kept: {error}")
            return False
        finally:
            self.timetable.note_save(perf_counter() - began)
        return True

    def state_dict(self) -> Tree:
        state = super().state_dict() | self.rows.state_dict()
        if not self._settings.checkpoint.buffer:
            state["trainer"]["agent"].pop("replay", None)
        callbacks = states_of(self.callbacks, self.progress.steps)
        return state | {"callbacks": callbacks, "config": self.config, "policy": self.scorer.policy_file().to_tree()}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.rows.load_state_dict(state)
        load_states(self.callbacks, state["callbacks"])
