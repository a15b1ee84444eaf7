"""Distributions over action rows. Randomness comes in as a tensor, so that every engine sees the same."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rlexp.nets.encoder import one_hot
from rlexp.nets.masking import best_of_each

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass
class Gaussian:
    mean: Tensor  # (B, A)
    log_std: Tensor  # (B, A), or (A,) if it does not depend on the state

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, normal: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * normal

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_prob_of_noise((action - self.mean) * (-self.log_std).exp())

    def log_prob_of_noise(self, normal: Tensor) -> Tensor:
        """The log-probability of `sample(normal)`."""
        return (-0.5 * normal.square() - _LOG_SQRT_2PI - self.log_std).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _LOG_SQRT_2PI)).sum(-1).expand(self.mean.shape[0])

    def snapshot(self) -> Tensor:
        """(B, 2A): all that `kl_from` needs to know of this distribution."""
        return torch.cat([self.mean, self.log_std.expand_as(self.mean)], dim=1)

    def kl_from(self, snapshot: Tensor) -> Tensor:
        """KL(snapshot ‖ self)."""
        mean, log_std = snapshot.chunk(2, dim=1)
        spread = ((2 * log_std).exp() + (mean - self.mean).square()) * (-2 * self.log_std).exp()
        return (self.log_std - log_std + 0.5 * spread - 0.5).sum(-1)


class Categorical:
    """One independent choice for each component of the action."""

    def __init__(self, logits: Tensor, choices: list[int]) -> None:
        self._logits, self._choices = logits, choices  # (B, Σ choices)
        self._log_probs = torch.cat([part.log_softmax(1) for part in logits.split(choices, 1)], dim=1)

    def mode(self) -> Tensor:
        return best_of_each(self._logits, self._choices)

    def sample(self, gumbel: Tensor) -> Tensor:
        return best_of_each(self._logits + gumbel, self._choices)

    def log_prob(self, action: Tensor) -> Tensor:
        taken = [one_hot(action[:, i : i + 1], count) for i, count in enumerate(self._choices)]
        return (self._log_probs * torch.cat(taken, dim=1)).sum(1)

    def entropy(self) -> Tensor:
        return -(self._log_probs.exp() * self._log_probs).sum(1)

    def snapshot(self) -> Tensor:
        return self._log_probs

    def kl_from(self, snapshot: Tensor) -> Tensor:
        """KL(snapshot ‖ self)."""
        return (snapshot.exp() * (snapshot - self._log_probs)).sum(1)


Distribution = Gaussian | Categorical


def state_dependent_gaussian(mean: Tensor, features: Tensor, log_std: Tensor) -> Gaussian:
    """gSDE (Raffin et al., 2022): the law of mean + Θᵀz, where Θ_jk ~ Normal(0, σ_jk²) and z are features."""
    return Gaussian(mean, 0.5 * (features.square() @ (2 * log_std).exp() + 1e-6).log())


def state_dependent_noise(features: Tensor, log_std: Tensor, normal: Tensor) -> Tensor:
    """Θᵀz for Θ = σ·normal. `normal` is (F, A) for all rows, or (B, F, A) with one matrix for each."""
    theta = log_std.exp() * normal
    return features @ theta if normal.ndim == 2 else torch.bmm(features.unsqueeze(1), theta).squeeze(1)
