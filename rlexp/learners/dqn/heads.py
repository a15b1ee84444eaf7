"""What the network says of each action's return: its mean, its probabilities on a grid, or its quantiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from rlexp.core.checks import PositiveCount, whole
from rlexp.core.errors import RequestError
from rlexp.learners.dqn.bootstraps import Backup
from rlexp.learners.dqn.scalar_losses import Fit, ScalarLoss
from rlexp.losses.distributional import cross_entropy, project, quantile_huber_loss
from rlexp.nets.q_network import ImplicitQNetwork, QNetwork


class Head:
    network: ClassVar[type[QNetwork]] = QNetwork

    def network_arguments(self) -> dict[str, Any]:
        return {}

    def given(self, noise: Tensor | None) -> "Head":
        """The head for outputs that were worked out with this noise."""
        return self

    def metrics(self, target: Tensor) -> dict[str, Tensor]:
        """Of the targets' means, (B,)."""
        return {}

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        return []

    def loss(self, taken: Tensor, following: Tensor, backup: Backup, scalar_loss: ScalarLoss) -> Tensor:
        """`taken` is (B, N) for the action taken, and `following` (B, A, N) from the target copy at s′."""
        raise NotImplementedError

    def priority(self, loss: Tensor, td_error: Tensor) -> Tensor:
        return loss


class ScalarHead(Head):
    def loss(self, taken: Tensor, following: Tensor, backup: Backup, scalar_loss: ScalarLoss) -> Tensor:
        next_value = backup.mix(following).squeeze(1)
        target = backup.reward + backup.discount * next_value
        return scalar_loss(Fit(q=taken.squeeze(1), target=target, next_value=next_value, discount=backup.discount))

    def priority(self, loss: Tensor, td_error: Tensor) -> Tensor:
        return td_error


@dataclass(frozen=True)
class CategoricalHead(Head):
    """C51 (Bellemare et al., 2017). The range must cover the task's discounted returns."""

    n_atoms: Annotated[int, whole(2)]
    v_min: float
    v_max: float

    def __post_init__(self) -> None:
        if self.v_min >= self.v_max:
            raise RequestError(f"algo.v_min ({self.v_min:g}) must be below algo.v_max ({self.v_max:g}).")

    def network_arguments(self) -> dict[str, Any]:
        return {"atoms": self.n_atoms, "support": [self.v_min, self.v_max]}

    def loss(self, taken: Tensor, following: Tensor, backup: Backup, scalar_loss: ScalarLoss) -> Tensor:
        grid = torch.linspace(self.v_min, self.v_max, self.n_atoms, device=taken.device)
        atoms = backup.reward.unsqueeze(1) + backup.discount.unsqueeze(1) * grid
        return cross_entropy(taken, project(backup.mix(following.softmax(2)), atoms, grid))

    def metrics(self, target: Tensor) -> dict[str, Tensor]:
        slack = 1e-3 * (self.v_max - self.v_min)  # a range that is exactly wide enough must not fail by rounding
        return {"out_of_range": ((target < self.v_min - slack) | (target > self.v_max + slack)).float().mean()}

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        if not metrics.get("out_of_range"):
            return []
        return [
            f"Returns leave the range from algo.v_min={self.v_min:g} to algo.v_max={self.v_max:g}, and are cut off "
            "there; train/out_of_range is their share. Widen it to cover the task's discounted returns, or use "
            "algo/head=quantile, which needs no range."
        ]


@dataclass(frozen=True)
class QuantileHead(Head):
    """QR-DQN (Dabney et al., 2018). If the next action is a mixture, its quantiles are averaged."""

    n_quantiles: PositiveCount

    def network_arguments(self) -> dict[str, Any]:
        return {"atoms": self.n_quantiles}

    def loss(self, taken: Tensor, following: Tensor, backup: Backup, scalar_loss: ScalarLoss) -> Tensor:
        return quantile_huber_loss(taken, _samples(following, backup))


@dataclass(frozen=True)
class ImplicitHead(QuantileHead):
    """IQN (Dabney et al., 2018): `n_quantiles` levels are drawn for each row, anew for each use."""

    n_cosines: PositiveCount
    network = ImplicitQNetwork

    def network_arguments(self) -> dict[str, Any]:
        return {"atoms": self.n_quantiles, "cosines": self.n_cosines}

    def given(self, noise: Tensor | None) -> Head:
        return _AtLevels(noise)


@dataclass(frozen=True)
class _AtLevels(Head):
    levels: Tensor | None

    def loss(self, taken: Tensor, following: Tensor, backup: Backup, scalar_loss: ScalarLoss) -> Tensor:
        return quantile_huber_loss(taken, _samples(following, backup), self.levels)


def _samples(following: Tensor, backup: Backup) -> Tensor:
    return backup.reward.unsqueeze(1) + backup.discount.unsqueeze(1) * backup.mix(following)
