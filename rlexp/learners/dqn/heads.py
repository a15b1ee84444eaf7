"""What the network says of each action's return: its mean, its probabilities on a grid, or its quantiles."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor

from rlexp.core.checks import PositiveCount, whole
from rlexp.core.errors import RequestError
from rlexp.learners.dqn.bootstraps import Backup
from rlexp.learners.dqn.scalar_losses import Fit, ScalarLoss
from rlexp.losses.distributional import cross_entropy, project, quantile_huber_loss


class Head:
    def network_arguments(self) -> dict[str, Any]:
        return {}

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


@dataclass(frozen=True)
class QuantileHead(Head):
    """QR-DQN (Dabney et al., 2018). If the next action is a mixture, its quantiles are averaged."""

    n_quantiles: PositiveCount

    def network_arguments(self) -> dict[str, Any]:
        return {"atoms": self.n_quantiles}

    def loss(self, taken: Tensor, following: Tensor, backup: Backup, scalar_loss: ScalarLoss) -> Tensor:
        samples = backup.reward.unsqueeze(1) + backup.discount.unsqueeze(1) * backup.mix(following)
        return quantile_huber_loss(taken, samples)
