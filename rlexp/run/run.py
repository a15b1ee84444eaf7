"""Everything that happens round the training steps: evaluation, log rows, checkpoints and the ending."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

from rlexp.agents.acting import Policy
from rlexp.agents.agent import Stage
from rlexp.core.archive import require_storable
from rlexp.core.errors import Interrupted, RunError
from rlexp.core.progress import Progress
from rlexp.core.state import Stateful, Tree
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.core.transitions import Step
from rlexp.envs.player import BadEnvValueError, Purpose
from rlexp.loggers import Logger
from rlexp.loggers.csv_file import CsvOutput
from rlexp.loggers.logger import EPISODES, OFFLINE_UPDATES, STEPS
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run.callbacks import RolloutReport
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.clock import Clock
from rlexp.run.env_metrics import METRICS, EnvMetrics
from rlexp.run.episodes import RecentEpisodes
from rlexp.run.evaluation import Abandoned, Evaluator, scores
from rlexp.run.loop import Trainer
from rlexp.run.monitor import Monitor
from rlexp.run.plan import Plan
from rlexp.run.policy_file import PolicyFile
from rlexp.run.signals import StopSignals
from rlexp.run.summary import resume_command
from rlexp.run.timetable import Timetable
from rlexp.run.watchdog import EnvStuck, Watchdog

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REDRAWS = 0.2
_HIDDEN_FROM = {
    "train/n_updates": "tensorboard",
    "train/n_aux_updates": "tensorboard",
    "pretrain/n_updates": "tensorboard",
    "curriculum/current_stage": "tensorboard",
    "curriculum/current_stage_id": "stdout",
}


class Run(Stateful):
    """Callbacks get this object, and may use `progress`, `logger`, `policy`, `folder`, `config` and `stop`."""

    saved = (
        "progress",
        "trainer",
        "timetable",
        "logger",
        "clock",
        "_csv",
        "_episodes",
        "_rollout_began",
        "_generators",
        "_env_metrics",
        "_monitor",
    )
    newer = ("_env_metrics", "_monitor")

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        named: Path,
        progress: Progress,
        clock: Clock,
        timetable: Timetable,
        trainer: Trainer,
        evaluator: Evaluator | None,
        terminal: Terminal,
    ) -> None:
        """`folder` is absolute, and `named` is the same as the user wrote it, for messages."""
        self.plan, self.config, self._settings = plan, plan.config, plan.settings
        self.folder, self.named = folder, named
        self.progress, self.clock, self.timetable, self.trainer = progress, clock, timetable, trainer
        self._evaluator, self._terminal, self._callbacks = evaluator, terminal, plan.callbacks
        self._csv, self._generators = CsvOutput(), GLOBAL_GENERATORS
        self.logger = Logger(
            [terminal, self._csv, *plan.outputs], STEPS if plan.settings.log.x_axis == "steps" else EPISODES
        )
        self._watchdog = Watchdog(plan.settings.checkpoint.grace_seconds)
        self.signals = StopSignals(on_first=self._watchdog.start)
        self.best_return: float | None = None
        self.test_scores: dict[str, float] = {}
        self.after_save: list[Callable[[], None]] = []
        self._episodes = RecentEpisodes(plan.settings.log.window)
        self._env_metrics, every = EnvMetrics(), plan.settings.log.monitor_every
        self._monitor = Monitor(folder, every, list(plan.env.info_keys)) if every else None
        self._rollout_began, self._redraw_at, self._playing = 0, 0.0, ""
        for callback in self._stateful_callbacks().values():
            if not hasattr(callback, "load_state_dict"):
                log.warning(
                    f"{type(callback).__name__} has a state_dict and no load_state_dict, so this run cannot be "
                    "resumed with it. Add that method."
                )

    @property
    def policy(self) -> Policy:
        """For callbacks. Training never reads a module's own tensors, so they are shared only on request."""
        policy = self.trainer.policy
        policy.network.show(policy.state)
        return policy

    def stop(self, reason: str = "a callback") -> None:
        """End training after this step. The run then finishes as usual."""
        self.timetable.stopped_by = self.timetable.stopped_by or reason

    def execute(self) -> None:
        """Raises `Interrupted` after saving, if a signal asked it to stop."""
        try:
            with self._watchdog:
                self._execute()
        except EnvStuck as stuck:
            kept = Checkpoints(self.folder).oldest_first()
            then = f"Its last checkpoint, {kept[-1].name}, is kept. To continue" if kept else "To start it again"
            raise Interrupted(
                self.signals.received,
                f"Interrupted at step {self.progress.steps:,}, which could not be saved: {stuck} "
                f"(checkpoint.grace_seconds). {then}: {resume_command(self.named)}",
            ) from None

    def _execute(self) -> None:
        saved = None
        try:
            self._train()
            if not self.signals.received:
                self.trainer.require_finite()
                self._policy_file().write(self.folder / files.FINAL_POLICY)
                # This checkpoint comes before the last row, so an extended run's log is that of an unbroken one.
                saved = self._save()
                self._finish()
                return
        except Abandoned:
            self.clock.end_loop()
        except BadEnvValueError as error:
            self.trainer.require_finite()  # a NaN action is the symptom of an earlier NaN loss
            step = self.progress.steps + (0 if self._playing else self.plan.env.n_envs)
            raise RunError(
                f"At step {step:,}{self._playing}, {error}. Mend the environment or its wrappers."
            ) from error
        saved = self._save() if saved is None else saved
        unsaved = "" if saved else ", which could not be saved"
        message = f"Interrupted at step {self.progress.steps:,}{unsaved}. To continue: {resume_command(self.named)}"
        raise Interrupted(self.signals.received, message)

    def _train(self) -> None:
        self.clock.start_loop(self.progress.steps)
        self.timetable.note_save(0.0)
        self.timetable.check_limits()
        if self._monitor is not None:
            self._monitor.open()
        for callback in self._callbacks:
            callback.on_training_start(self)
        require_storable(self.state_dict())  # now, and not when there is a trained policy to lose
        self._clear_due()  # whatever the checkpoint left undone
        self.trainer.train(self)
        self.clock.end_loop()

    def _finish(self) -> None:
        for callback in self._callbacks:
            callback.on_training_end(self)
        if self._settings.test.episodes:
            self.test_scores = self._play("test", "test", self._settings.test.episodes)
        self._write_row()

    # Hooks for the trainer

    @property
    def goes_on(self) -> bool:
        return not (self.timetable.stopped_by or self.signals.received)

    def begin_rollout(self) -> None:
        self._rollout_began = self.progress.steps
        for callback in self._callbacks:
            callback.on_rollout_start(self)

    def count(self, step: Step) -> None:
        self.progress.steps += len(step.reward)
        for episode in step.finished:
            self.progress.episodes += 1
            self._episodes.add(episode)
            ended = {"r": episode.reward, "l": episode.length, "t": self.clock.running}
            step.infos[episode.env_index]["episode"] = {**episode.figures, **ended}
        for info in step.infos:
            if METRICS in info:
                self._env_metrics.add(info[METRICS])
        if self._monitor is not None:
            for key, mean in self._monitor.step(step.finished, self.clock.running).items():
                self.logger.record(f"monitor/{key}", mean)
        for callback in self._callbacks:
            if (goes_on := callback.on_step(self, step)) is not None and not goes_on:
                self.stop(type(callback).__name__)

    def end_rollout(self) -> None:
        episodes, mean_return = self._episodes.close_rollout()
        for callback in self._callbacks:
            self.timetable.check_limits()
            steps = self.progress.steps - self._rollout_began
            callback.on_rollout_end(self, RolloutReport(steps, episodes, mean_return, not self.timetable.stopped_by))

    def do_what_is_due(self) -> None:
        self.timetable.advance()
        if self.timetable.due:
            self._clear_due()
        if (now := perf_counter()) > self._redraw_at:
            self._redraw_at, steps = now + _SECONDS_BETWEEN_REDRAWS, self.progress.steps
            self._terminal.show_progress(steps, self.clock.speed(steps), self._episodes.latest_return)

    def count_offline_update(self, stage: Stage, first: int) -> None:
        """`first` is how many updates came before this stage."""
        self.progress.offline_updates += 1
        done = self.progress.offline_updates - first
        self._terminal.stage = stage.name, done, stage.updates
        if stage.epoch_length and done % stage.epoch_length == 0:
            for callback in self._callbacks:
                callback.on_data_epoch_end(self, done // stage.epoch_length)
        self.timetable.advance_offline(done == stage.updates)
        if self.timetable.due:
            self._clear_due()
        if (now := perf_counter()) > self._redraw_at:
            self._redraw_at = now + _SECONDS_BETWEEN_REDRAWS
            self._terminal.show_stage(self.progress.offline_updates / self.clock.training)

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
            self._write_row()
            due.remove("log")
        if "save" in due:
            self._save()

    # Evaluation, rows and files

    def _evaluate(self) -> None:
        settings, began = self._settings.eval, perf_counter()
        self.trainer.require_finite()
        result = self._play("eval", settings.prefix, settings.episodes)
        self.logger.record("time/eval_seconds", perf_counter() - began)
        mean = result["mean_reward"]
        if self.best_return is None or mean >= self.best_return:  # of equals, the one trained longer
            try:
                with self.clock.timing("eval"):
                    self._policy_file(eval_return=mean).write(self.folder / files.BEST_POLICY)
                self.best_return = mean
            except OSError as error:
                log.warning(f"Could not save the best policy, and training goes on: {error}")
        self.timetable.epochs += 1
        for callback in self._callbacks:
            callback.on_epoch_end(self, result)
        if settings.stop_at is not None and mean >= settings.stop_at:
            self.stop("eval.stop_at")
        self.timetable.check_limits()

    def _play(self, purpose: Purpose, prefix: str, episodes: int) -> dict[str, float]:
        assert self._evaluator is not None
        settings = self._settings
        progress = self.progress
        when = f"{progress.steps:010d}" + (f"-update-{progress.offline_updates:010d}" if progress.offline else "")
        video = self.folder / "videos" / f"{purpose}-{when}.mp4" if settings.eval.video else None
        seed = settings.seed if settings.eval.seed is None else settings.eval.seed
        self._playing = " in evaluation"
        self._terminal.show_activity(self.progress.steps, f"playing {episodes:,} {prefix} episodes")
        with self.clock.timing(purpose):
            policy, latest = self.trainer.policy, self._episodes.latest_return
            try:
                played = self._evaluator.play(
                    policy, episodes, seed, purpose, video, lambda: self.signals.received, latest
                )
            except EnvStuck as stuck:  # the training environments are between steps, so the run can still be saved
                log.warning(f"In evaluation, {stuck} (checkpoint.grace_seconds).")
                raise Abandoned from None
        self._playing, self._redraw_at = "", 0.0
        if video is not None and video.exists():
            self.logger.video(f"{prefix}/video", video, self._x())
        result = scores(played)
        for name, value in result.items():
            self.logger.record(f"{prefix}/{name}", value)
        return result

    def _x(self) -> int:
        if self.progress.offline:  # if steps follow, these rows lead up to 0, so the axis never goes back
            return self.progress.offline_updates - (self.progress.offline_total if self.plan.horizon else 0)
        return self.progress.steps if self.logger.x_axis == STEPS else self.progress.episodes

    def _write_row(self) -> None:
        self.trainer.require_finite()
        row = {STEPS: self.progress.steps, EPISODES: self.progress.episodes} | self.clock.metrics(self.progress.steps)
        row |= {OFFLINE_UPDATES: self.progress.offline_updates} if self.progress.offline_total else {}
        for key, value in (self._env_metrics.take() | row | self._episodes.metrics() | self.trainer.metrics()).items():
            self.logger.record(key, value, _HIDDEN_FROM.get(key, ()))
        self.logger.dump(self._x())

    def _policy_file(self, **scored: float) -> PolicyFile:
        about = {"algo": self.config["algo"], "env": asdict(self.plan.eval_env), "steps": self.progress.steps}
        about["max_episode_steps"] = self._settings.eval.max_episode_steps
        return PolicyFile.of(self.trainer.learner, self.trainer.policy, about | scored)

    def _save(self) -> bool:
        """A failure to write leaves the earlier checkpoints, and is no reason to stop training."""
        self.trainer.require_finite()
        began, self.timetable.due = perf_counter(), [job for job in self.timetable.due if job != "save"]
        try:
            with self.clock.timing("checkpoint"):
                self._csv.sync()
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

    def _stateful_callbacks(self) -> dict[str, Any]:
        """Numbered within each class, so that one added or removed on a resume does not take another's state."""
        named: dict[str, Any] = {}
        for callback in self._callbacks:
            if hasattr(callback, "state_dict"):
                names = (f"{type(callback).__name__}.{i}" for i in itertools.count())
                named[next(name for name in names if name not in named)] = callback
        return named

    def _callback_states(self) -> Tree:
        """A callback may have no state until a later hook, which is no reason to lose the run's."""
        states = {}
        for name, callback in self._stateful_callbacks().items():
            try:
                states[name] = callback.state_dict()
            except Exception as error:
                log.warning(
                    f"{type(callback).__name__}.state_dict raised {error!r} at step {self.progress.steps:,}. While it "
                    "does, checkpoints leave that callback out, and a resume starts it afresh. Give it its state in "
                    "__init__ or on_training_start."
                )
        return states

    def state_dict(self) -> Tree:
        state = super().state_dict()
        if not self._settings.checkpoint.buffer:
            state["trainer"]["agent"].pop("replay", None)
        callbacks = self._callback_states()
        return state | {"callbacks": callbacks, "config": self.config, "policy": self._policy_file().to_tree()}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        for name, callback in self._stateful_callbacks().items():
            if name in state["callbacks"]:
                callback.load_state_dict(state["callbacks"][name])
