"""What the critics of an actor-critic say of a return, and how several of them make one target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import torch
from torch import Tensor, nn

from rlexp.core.checks import Count, Positive, PositiveCount, whole
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import Blueprint
from rlexp.core.streams import Noise
from rlexp.learners.parts import InMode, State
from rlexp.losses.distributional import cross_entropy, project, quantile_huber_loss
from rlexp.losses.value import error, smallest
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import Critics


class SoftBackup(NamedTuple):
    """The target is reward + discount · (next value − penalty). Each is (B,)."""

    reward: Tensor
    discount: Tensor
    penalty: Tensor  # α·log π(a′|s′)

    def of(self, next_values: Tensor) -> Tensor:
        """(B,) or (B, N)."""
        reward, discount, penalty = self if next_values.ndim == 1 else (x.unsqueeze(1) for x in self)
        return reward + discount * (next_values.detach() - penalty)


@dataclass(frozen=True, kw_only=True)
class CriticHead:
    network: Blueprint | None = None  # the user's module for each critic, in place of `net_arch`

    def build(self, spaces: Spaces, architecture: Architecture, count: int) -> nn.Module:
        """Its `forward(obs, action)` gives a list with each critic's expected return, (B,)."""
        raise NotImplementedError

    def noise(self, count: int) -> Mapping[str, Noise]:
        return {}

    def outputs(self, critics: InMode, state: State, obs: Tensor, action: Tensor) -> list[Tensor]:
        """What `fit` takes."""
        return critics.outputs(state, obs, action)

    def fit(
        self, now: Sequence[Tensor], following: Sequence[Tensor], backup: SoftBackup, inputs: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each row's loss and its priority, from the critics' outputs at (s, a) and at (s′, a′)."""
        raise NotImplementedError

    def judge(self, values: Sequence[Tensor]) -> Tensor:
        """What the actor maximises."""
        return smallest(values)


@dataclass(frozen=True)
class ScalarCritics(CriticHead):
    """The target takes the least of the critics, or of a few drawn for each update (REDQ: Chen et al., 2021)."""

    n_target_critics: PositiveCount | None = None
    actor_maximises: Literal["min", "mean"] = "min"

    def build(self, spaces: Spaces, architecture: Architecture, count: int) -> nn.Module:
        if (self.n_target_critics or 0) > count:
            raise RequestError(f"algo.n_target_critics must be at most algo.n_critics, which is {count}.")
        return Critics(spaces, architecture, count, custom=self.network)

    def noise(self, count: int) -> Mapping[str, Noise]:
        return {"lots": Noise((count,), "uniform")} if (self.n_target_critics or count) < count else {}

    def outputs(self, critics: InMode, state: State, obs: Tensor, action: Tensor) -> list[Tensor]:
        return critics(state, obs, action)

    def fit(
        self, now: Sequence[Tensor], following: Sequence[Tensor], backup: SoftBackup, inputs: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        if "lots" in inputs:
            drawn = inputs["lots"].argsort()[: self.n_target_critics]
            following = torch.stack(list(following))[drawn].unbind()
        target = backup.of(smallest(following))
        errors = torch.stack([error(q, target) for q in now])
        return 0.5 * errors.square().sum(0), errors.abs().mean(0)

    def judge(self, values: Sequence[Tensor]) -> Tensor:
        return smallest(values) if self.actor_maximises == "min" else torch.stack(list(values)).mean(0)


@dataclass(frozen=True)
class QuantileCritics(CriticHead):
    """TQC (Kuznetsov et al., 2020): the critics' quantiles are pooled, and the largest dropped from the target."""

    n_quantiles: PositiveCount
    top_quantiles_to_drop_per_net: Count

    def __post_init__(self) -> None:
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise RequestError(
                f"algo.top_quantiles_to_drop_per_net must be below algo.n_quantiles ({self.n_quantiles})."
            )

    def build(self, spaces: Spaces, architecture: Architecture, count: int) -> nn.Module:
        return Critics(spaces, architecture, count, atoms=self.n_quantiles, custom=self.network)

    def fit(
        self, now: Sequence[Tensor], following: Sequence[Tensor], backup: SoftBackup, inputs: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        kept = len(following) * (self.n_quantiles - self.top_quantiles_to_drop_per_net)
        samples = backup.of(torch.cat(list(following), dim=1).sort(dim=1).values[:, :kept])
        losses = torch.stack([quantile_huber_loss(quantiles, samples) for quantiles in now]).mean(0) / self.n_quantiles
        return losses, losses

    def judge(self, values: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(values)).mean(0)


@dataclass(frozen=True)
class CategoricalCritics(CriticHead):
    """Probabilities on a grid over ±`return_bound`. A row's target is the whole distribution with the least mean."""

    n_atoms: Annotated[int, whole(2)]
    return_bound: Positive

    @property
    def support(self) -> list[float]:
        return [-self.return_bound, self.return_bound]

    def build(self, spaces: Spaces, architecture: Architecture, count: int) -> nn.Module:
        return Critics(spaces, architecture, count, self.n_atoms, self.support, self.network)

    def fit(
        self, now: Sequence[Tensor], following: Sequence[Tensor], backup: SoftBackup, inputs: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        grid = torch.linspace(-self.return_bound, self.return_bound, self.n_atoms, device=backup.reward.device)
        lowest, *others = (logits.detach().softmax(1) for logits in following)
        for other in others:
            lowest = torch.where(((other - lowest) * grid).sum(1, keepdim=True) < 0, other, lowest)
        target = project(lowest, backup.of(grid.unsqueeze(0)), grid)
        losses = torch.stack([cross_entropy(logits, target) for logits in now]).mean(0)
        return losses, losses
