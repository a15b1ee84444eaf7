"""The rows of a run's log: what goes into each, and where it is written."""

from pathlib import Path

from rlexp.core.progress import Progress
from rlexp.core.state import Saved, Stateful
from rlexp.core.transitions import Episode, Step
from rlexp.loggers import Logger
from rlexp.loggers.csv_file import CsvOutput
from rlexp.loggers.logger import EPISODES, OFFLINE_UPDATES, STEPS
from rlexp.loggers.terminal import Terminal
from rlexp.run.clock import Clock
from rlexp.run.env_metrics import METRICS, EnvMetrics
from rlexp.run.episodes import RecentEpisodes
from rlexp.run.monitor import Monitor
from rlexp.run.plan import Plan
from rlexp.run.trainer import AgentTrainer, Trainer

_HIDDEN_FROM = {
    "train/n_updates": "tensorboard",
    "train/n_aux_updates": "tensorboard",
    "pretrain/n_updates": "tensorboard",
    "curriculum/current_stage": "tensorboard",
    "curriculum/current_stage_id": "stdout",
}


class Rows(Stateful):
    saved = Saved(logger="logger", csv="csv", episodes="episodes", env_metrics="_env_metrics", monitor="monitor")
    newer = ("env_metrics", "monitor")

    def __init__(self, plan: Plan, folder: Path, progress: Progress, clock: Clock, terminal: Terminal) -> None:
        settings = plan.settings.log
        self._progress, self._clock, self.csv = progress, clock, CsvOutput()
        self.logger = Logger([terminal, self.csv, *plan.outputs], STEPS if settings.x_axis == "steps" else EPISODES)
        self.episodes, self._env_metrics, every = RecentEpisodes(settings.window), EnvMetrics(), settings.monitor_every
        self._histograms = settings.histograms
        self.monitor = Monitor(folder, every, list(plan.env.info_keys)) if every else None

    def add(self, step: Step) -> None:
        for episode in step.finished:
            ended = {"r": episode.reward, "l": episode.length, "t": self._clock.running}
            step.infos[episode.env_index]["episode"] = {**episode.figures, **ended}
        for info in step.infos:
            if METRICS in info:
                self._env_metrics.add(info[METRICS])
        self.add_episodes(step.finished, 1)

    def add_episodes(self, episodes: list[Episode], vector_steps: int) -> None:
        for episode in episodes:
            self.episodes.add(episode)
        if self.monitor is not None:
            for key, mean in self.monitor.step(episodes, self._clock.running, vector_steps).items():
                self.logger.record(f"monitor/{key}", mean)

    @property
    def x(self) -> int:
        progress = self._progress
        if progress.offline:  # if steps follow, these rows lead up to 0, so the axis never goes back
            return progress.offline_updates - (progress.offline_total if progress.horizon else 0)
        return progress.steps if self.logger.x_axis == STEPS else progress.episodes

    def write(self, trainer: Trainer) -> None:
        trainer.require_finite()
        if self._histograms and isinstance(trainer, AgentTrainer):
            self.logger.histograms(trainer.agent.updater.layers(), self.x)
        progress = self._progress
        row = {STEPS: progress.steps, EPISODES: progress.episodes} | self._clock.metrics(progress.steps)
        row |= {OFFLINE_UPDATES: progress.offline_updates} if progress.offline_total else {}
        for key, value in (self._env_metrics.take() | row | self.episodes.metrics() | trainer.metrics()).items():
            self.logger.record(key, value, _HIDDEN_FROM.get(key, ()))
        self.logger.dump(self.x)
