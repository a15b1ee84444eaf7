"""A run's timed evaluations and its final test: their metrics, their videos and the best policy."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter

from rlexp.core.progress import Progress
from rlexp.core.state import Tree
from rlexp.envs.runner import Purpose
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run.clock import Clock
from rlexp.run.evaluation import Abandoned, Evaluator, scores
from rlexp.run.plan import Plan
from rlexp.run.policy_file import PolicyFile
from rlexp.run.rows import Rows
from rlexp.run.signals import StopSignals
from rlexp.run.trainer import Trainer
from rlexp.run.watchdog import EnvStuck

log = logging.getLogger(__name__)


@dataclass
class Scorer:
    plan: Plan
    folder: Path
    progress: Progress
    clock: Clock
    trainer: Trainer
    evaluator: Callable[[], Evaluator]
    rows: Rows
    terminal: Terminal
    signals: StopSignals
    best_return: float | None = None
    test_scores: dict[str, float] = field(default_factory=dict)
    is_playing: bool = False  # it stays set after an error, which is then known to be an evaluation's

    def evaluate(self) -> dict[str, float]:
        settings, began = self.plan.settings.eval, perf_counter()
        self.trainer.require_finite()
        result = self._play("eval", settings.prefix, settings.episodes)
        self.rows.logger.record("time/eval_seconds", perf_counter() - began)
        mean = result["mean_reward"]
        if self.best_return is None or mean >= self.best_return:  # of equals, the one trained longer
            try:
                with self.clock.timing("eval"):
                    self.policy_file(eval_return=mean).write(self.folder / files.BEST_POLICY)
                self.best_return = mean
            except OSError as error:
                log.warning(f"Could not save the best policy, and training goes on: {error}")
        return result

    def test(self) -> None:
        if episodes := self.plan.settings.test.episodes:
            self.test_scores = self._play("test", "test", episodes)

    def policy_file(self, **scored: float) -> PolicyFile:
        return PolicyFile.of(self.trainer.learner, self.trainer.policy, self.about() | scored)

    def about(self) -> Tree:
        about = {"algo": self.plan.config["algo"], "env": asdict(self.plan.eval_env), "steps": self.progress.steps}
        about |= {"max_episode_steps": self.plan.settings.eval.max_episode_steps}
        return about | {"reward_scale": self.trainer.reward_scale}

    def _play(self, purpose: Purpose, prefix: str, episodes: int) -> dict[str, float]:
        settings, progress, logger = self.plan.settings, self.progress, self.rows.logger
        when = f"{progress.steps:010d}" + (f"-update-{progress.offline_updates:010d}" if progress.offline else "")
        video = self.folder / "videos" / f"{purpose}-{when}.mp4" if settings.eval.video else None
        seed = settings.seed if settings.eval.seed is None else settings.eval.seed
        self.is_playing = True
        self.terminal.show_activity(progress.steps, f"playing {episodes:,} {prefix} episodes")
        with self.clock.timing(purpose):
            policy, latest, signals = self.trainer.policy, self.rows.episodes.latest_return, self.signals
            try:
                played = self.evaluator().play(policy, episodes, seed, purpose, video, lambda: signals.received, latest)
            except EnvStuck as stuck:  # the training environments are between steps, so the run can still be saved
                log.warning(f"In evaluation, {stuck} (checkpoint.grace_seconds).")
                raise Abandoned from None
        self.is_playing = False
        if video is not None and video.exists():
            logger.video(f"{prefix}/video", video, self.rows.x)
        result = scores(played)
        for name, value in result.items():
            logger.record(f"{prefix}/{name}", value)
        return result
