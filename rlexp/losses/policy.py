"""Policy-gradient losses."""

import torch
from torch import Tensor

from rlexp.losses.value import error


def normalise(advantage: Tensor) -> Tensor:
    """Zero mean and unit spread. One row has no spread, and is left as it is."""
    n = advantage.shape[0]
    if n == 1:
        return advantage
    centred = advantage - advantage.mean()
    return centred / ((centred.square().sum() / (n - 1)).sqrt() + 1e-8)


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """PPO's mean policy loss (Schulman et al., 2017), with the clip fraction and the KL estimate."""
    assert log_ratio.shape == advantage.shape, f"ratio {log_ratio.shape} against advantage {advantage.shape}"
    ratio = log_ratio.exp()
    with torch.no_grad():
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range) * advantage
        change = ratio - 1
        diagnostics = {
            "clip_fraction": (change.abs() > clip_range).float().mean(),
            "approx_kl": (change - log_ratio).mean(),
        }
    # Where the clipped term is the smaller one, the ratio is outside the range and has no gradient.
    unclipped = ratio * advantage
    return -torch.where(unclipped <= clipped, unclipped, clipped).mean(), diagnostics


def clipped_value_loss(value: Tensor, old_value: Tensor, returns: Tensor, clip_range: Tensor | None) -> Tensor:
    """The mean squared error of a value that may move by `clip_range` at most, if that is given."""
    if clip_range is not None:
        value = old_value + (value - old_value).clamp(-clip_range, clip_range)
    return error(value, returns).square().mean()


def advantage_weights(advantage: Tensor, beta: float) -> Tensor:
    """AWAC's weights: exp(A/β), scaled to a mean of 1 over the batch."""
    return len(advantage) * (advantage.detach() / beta).softmax(0)


def cloned_value_loss(q: Tensor, action_error: Tensor, alpha: float) -> Tensor:
    """TD3+BC's: Q is divided by its own size, so that `alpha` weighs it against cloning whatever the rewards' scale."""
    return action_error.square().mean() - alpha * q.mean() / (q.detach().abs().mean() + 1e-8)
