"""Losses and targets for scalar values."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor


def error(prediction: Tensor, target: Tensor) -> Tensor:
    """prediction − target. (B,) against (B, 1) would broadcast silently, so the shapes must agree."""
    assert prediction.shape == target.shape, f"prediction {prediction.shape} against target {target.shape}"
    return prediction - target.detach()


def huber(x: Tensor) -> Tensor:
    """x²/2 within ±1, and |x| − ½ beyond."""
    slope = x.detach().clamp(-1.0, 1.0)  # written so that the gradient is `slope`, with no branch
    return slope * x - 0.5 * slope.square()


def smallest(values: Sequence[Tensor]) -> Tensor:
    """The least of several critics' values. Its gradient goes to the first that has it."""
    return reduce(lambda a, b: torch.where(a <= b, a, b), values)


def expectile_loss(advantage: Tensor, expectile: float) -> Tensor:
    """Squared, and weighted by `expectile` above 0 and by the rest below (Kostrikov et al., 2022)."""
    return torch.where(advantage < 0, 1 - expectile, expectile) * advantage.square()


def regularised_loss(q: Tensor, target: Tensor, weight: float) -> Tensor:
    """DQNReg (Co-Reyes et al., 2021)."""
    return weight * q + error(q, target).square()


def clipped_loss(q: Tensor, target: Tensor, next_value: Tensor, discount: Tensor) -> Tensor:
    """DQNClipped (Co-Reyes et al., 2021). `discount` is 0 on terminal steps, where the paper has γ."""
    delta = error(q, target)
    return torch.maximum(q, delta.square() + target) + torch.maximum(delta, discount * next_value.square())


def scaled_log_policy(values: Tensor, temperature: float) -> Tensor:
    """T·log π = Q − W for the softmax policy, (B, A). It stays finite however peaked the policy is."""
    below_best = values - values.amax(1, keepdim=True)
    return below_best - temperature * (below_best / temperature).exp().sum(1, keepdim=True).log()


def soft_value(values: Tensor, log_probs: Tensor, alpha: Tensor | float) -> Tensor:
    """Σ π·(Q − α·log π) over the discrete actions of (B, A)."""
    return (log_probs.exp() * (values - alpha * log_probs)).sum(1)


def soft_target(
    reward: Tensor, discount: Tensor, next_q: Tensor, next_log_prob: Tensor, alpha: Tensor | float
) -> Tensor:
    """SAC's target. The entropy term is inside the bracket, so a terminal step has none."""
    return reward + discount * (next_q - alpha * next_log_prob)
