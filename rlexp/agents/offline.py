"""Learning from a data set before the first environment step."""

from dataclasses import dataclass

import numpy as np

from rlexp.agents.agent import Agent, Stage
from rlexp.buffers import Demonstrations, Layout, Replay
from rlexp.core.checks import Count
from rlexp.core.errors import RequestError
from rlexp.core.state import Saved, Stateful
from rlexp.core.streams import stream
from rlexp.core.transitions import Transitions
from rlexp.learners.imitation import CLONE

_CHUNK = 16_384  # rows at a time, which bounds the temporary copies


def dataset_rows(agent: Agent) -> Transitions:
    """The data set with actions in the policy's units. Its observations become the normaliser's first."""
    context = agent.context
    assert context.load_dataset is not None
    if context.normalize_reward:
        raise RequestError("A data set's rewards are learned from as they are. Set env.normalize_reward=false.")
    rows, codec = context.load_dataset(context.spaces), context.spaces.action
    if agent.network.module.squashed:
        half_range = np.where(codec.half_range > 0, codec.half_range, np.float32(1))
        rows["action"] = ((rows["action"] - codec.middle) / half_range).clip(-1, 1)
    if agent.obs_normalizer is not None:
        for start in range(0, rows.size, _CHUNK):
            agent.obs_normalizer.see(rows["obs"][start : start + _CHUNK])
    return rows


@dataclass(frozen=True)
class PretrainingBudget:
    clone_updates: Count = 0
    offline_updates: Count = 0


class Pretraining(Stateful):
    """Cloning, then ordinary updates. The data set fills the replay buffer, and stays there when collection begins."""

    saved = Saved(demonstrations="_demonstrations", rng="_rng")

    def __init__(self, agent: Agent, layout: Layout, replay: Replay, budget: PretrainingBudget) -> None:
        rows = dataset_rows(agent)
        if rows.size > replay.capacity:
            raise RequestError(
                f"The data set has {rows.size:,} rows, and the replay buffer holds {replay.capacity:,}. "
                f"Set buffer.capacity to {rows.size} or more."
            )
        for start in range(0, rows.size, _CHUNK):
            replay.extend(rows.select(slice(start, start + _CHUNK)))
        self._agent, self._replay, self._budget = agent, replay, budget
        self._demonstrations = Demonstrations(layout, rows, device="cpu" if replay.device is None else "auto")
        self._rng = stream(agent.context.seed, "cloning")
        stages = [Stage("cloning", budget.clone_updates, self._clone)]
        stages += [Stage("offline updates", budget.offline_updates, self._update)]
        self.stages = [stage for stage in stages if stage.updates]

    def prepare(self) -> None:
        if self._budget.clone_updates:
            blank = {"index": np.zeros(self._agent.rows_per_update, np.int64)}
            self._agent.updater.prepare(CLONE, self._demonstrations, blank)

    def _clone(self) -> None:
        index = self._rng.integers(self._demonstrations.size, size=self._agent.rows_per_update)
        self._agent.updater.run(CLONE, self._demonstrations, {"index": index})

    def _update(self) -> None:
        agent = self._agent
        draws = self._replay.draw(agent.rows_per_update, agent.progress.remaining)
        agent.updater.run(agent.learner.phase(agent.updater.calls), self._replay, draws)

    def renamed(self, metrics: dict[str, float]) -> dict[str, float]:
        """Pretraining has its own group of metrics, and its updates do not count among the online ones."""
        progress = self._agent.progress
        if progress.offline:
            return {name.replace("train/", "pretrain/", 1): value for name, value in metrics.items()}
        return metrics | {"train/n_updates": metrics["train/n_updates"] - progress.offline_updates}
