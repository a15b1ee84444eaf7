"""Learning from a data set before the first environment step."""

from dataclasses import dataclass

import numpy as np

from rlexp.agents.agent import Agent, Stage
from rlexp.buffers import Demonstrations, Layout, Replay
from rlexp.buffers.mixture import Mixture
from rlexp.core.checks import Count, Fraction, Positive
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
    if agent.reward_normalizer is not None:
        remedy = (
            "Set env.normalize_reward=false"
            if context.normalize_reward
            else "Categorical critics would rescale them, so choose other algo/critics"
        )
        raise RequestError(f"A data set's rewards are learned from as they are. {remedy}.")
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
    batch_share: Fraction = 0.0
    return_span: Positive | None = None
    required: bool = False


def reward_factor(rows: Transitions, span: float | None) -> float:
    """What brings the best and the worst episode's returns `span` apart. It is 1 if they are all but the same."""
    returns = np.bincount(np.unique(rows["episode_id"], return_inverse=True)[1], rows["reward"])
    alike = np.ptp(returns) <= 1e-3 * np.abs(returns).max()
    return 1.0 if span is None or alike else span / float(np.ptp(returns))


class Pretraining(Stateful):
    """Cloning, then ordinary updates. The data set fills the replay buffer, and stays there when collection begins.

    With a `batch_share` it is kept apart. Either way, updates draw from `source`.
    """

    saved = Saved(demonstrations="_demonstrations", rng="_rng")

    def __init__(self, agent: Agent, layout: Layout, replay: Replay, budget: PretrainingBudget) -> None:
        rows = dataset_rows(agent)
        self.source = Mixture(layout, rows.size, replay, budget.batch_share) if budget.batch_share else replay
        self.reward_factor = reward_factor(rows, budget.return_span)
        replay = self.source.dataset if isinstance(self.source, Mixture) else replay
        if rows.size > replay.capacity:
            raise RequestError(
                f"The data set has {rows.size:,} rows, and the replay buffer holds {replay.capacity:,}. "
                f"Set buffer.capacity to {rows.size} or more."
            )
        for start in range(0, rows.size, _CHUNK):
            replay.extend(rows.select(slice(start, start + _CHUNK)))
        self._agent, self._budget = agent, budget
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
        draws = self.source.draw(agent.rows_per_update, agent.progress.remaining)
        agent.updater.run(agent.learner.phase(agent.updater.calls), self.source, draws)

    def renamed(self, metrics: dict[str, float]) -> dict[str, float]:
        """Pretraining has its own group of metrics, and its updates do not count among the online ones."""
        progress = self._agent.progress
        if progress.offline:
            return {name.replace("train/", "pretrain/", 1): value for name, value in metrics.items()}
        return metrics | {"train/n_updates": metrics["train/n_updates"] - progress.offline_updates}
