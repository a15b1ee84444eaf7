"""The data that passes between environments, buffers and learners."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor

from rlexp.core.errors import RequestError

RESTART_EXPLORATION = "restart_exploration"
"""In the info of an episode's last step: the task has changed, so the agent should explore afresh."""


class Episode(NamedTuple):
    """A finished episode."""

    env_index: int
    reward: float
    length: int
    success: bool | None  # None if the environment reports no `is_success`
    figures: Mapping[str, float] = MappingProxyType({})  # from info keys; in evaluation also its own metrics


@dataclass(slots=True)
class Step:
    """What one step of every environment gave. Each array has a row for each environment, unless `envs` is set."""

    obs: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray  # the true successor, also where the episode ended
    terminated: np.ndarray  # float32: 1 where the task itself ended
    truncated: np.ndarray  # float32: 1 where the episode was cut off from outside
    episode_id: np.ndarray
    infos: list[dict[str, Any]]  # always one for each environment
    finished: list[Episode]
    envs: np.ndarray | None = None  # each row's environment, if others spent this step on a reset
    action: np.ndarray | None = None  # in the environment's units, not yet clipped; discrete ones count from 0

    def rows_of(self, values: np.ndarray) -> np.ndarray:
        """From a row for each environment."""
        return values if self.envs is None else values[self.envs]


@dataclass(frozen=True)
class Column:
    """The shape of one row of an extra column, and its type."""

    shape: tuple[int, ...] = ()
    dtype: type = np.float32


class Transitions(dict[str, np.ndarray]):
    """Named arrays of equal length.

    The columns are `obs`, `action`, `reward`, `next_obs`, `terminated`, `truncated`, `episode_id`, and any
    extras.
    """

    @classmethod
    def of(cls, step: Step, action: np.ndarray) -> Self:
        return cls(
            obs=step.obs,
            action=action,
            reward=step.reward,
            next_obs=step.next_obs,
            terminated=step.terminated,
            truncated=step.truncated,
            episode_id=step.episode_id,
        )

    @classmethod
    def join(cls, parts: Sequence[Mapping[str, np.ndarray]]) -> Self:
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    @property
    def size(self) -> int:
        return len(self["reward"])

    def select(self, rows: np.ndarray | slice) -> Self:
        return type(self)({name: column[rows] for name, column in self.items()})

    def episode_rows(self) -> list[np.ndarray]:
        """The row numbers of each episode's piece, in time order."""
        order = np.argsort(self["episode_id"], kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self["episode_id"][order])) + 1)

    def split_by_episode(self) -> Iterator[Self]:
        return (self.select(rows) for rows in self.episode_rows())


@dataclass(kw_only=True)
class Batch:
    """What a learner is given. B rows of tensors; `extras` holds every column that has no field."""

    obs: Tensor  # (B, observation width)
    action: Tensor  # (B, action width); in [−1, 1] for policies that squash
    extras: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, columns: Mapping[str, Tensor]) -> Self:
        extras = dict(columns)
        own = {item.name: extras.pop(item.name) for item in fields(cls) if item.name in extras}
        return cls(**own, extras=extras)


@dataclass(kw_only=True)
class StepBatch(Batch):
    """Single steps, as an intrinsic reward gets them. The observations are plain rows, even with a memory."""

    next_obs: Tensor


@dataclass(kw_only=True)
class ReplayBatch(Batch):
    """Transitions that span m ≥ 1 steps each."""

    reward: Tensor  # (B,) discounted sum over the span
    next_obs: Tensor
    discount: Tensor  # (B,) γ^m, or 0 if the span ended in termination
    terminated: Tensor  # (B,)
    weight: Tensor | None = None  # (B,) importance weights, from prioritised replay
    next_action: Tensor | None = None  # the action taken at `next_obs`, if the learner asks for it

    def mean(self, losses: Tensor) -> Tensor:
        """The mean of one loss for each row, weighted if the rows were not drawn uniformly."""
        assert losses.shape == self.reward.shape, f"expected a loss for each row, got {losses.shape}"
        return losses.mean() if self.weight is None else (self.weight * losses).mean()


@dataclass(kw_only=True)
class RolloutBatch(Batch):
    """Steps of the latest rollout, with what the policy thought of them when it acted."""

    value: Tensor  # (B,)
    log_prob: Tensor  # (B,)
    advantage: Tensor  # (B,)
    returns: Tensor  # (B,) the value target

    OUTCOMES: ClassVar = ("next_obs", "reward", "terminated")
    """The columns that it has only if the learner `needs_next_obs`."""

    @property
    def next_obs(self) -> Tensor:
        """The true successor, also where the episode ended."""
        return self._outcome("next_obs")

    @property
    def reward(self) -> Tensor:
        return self._outcome("reward")

    @property
    def terminated(self) -> Tensor:
        return self._outcome("terminated")

    def _outcome(self, name: str) -> Tensor:
        if name not in self.extras:
            raise RequestError(
                f"An on-policy batch has {name} only on request. Set needs_next_obs = True on the learner."
            )
        return self.extras[name]
