"""Losses for distributions of returns."""

import torch
from torch import Tensor

from rlexp.losses.value import huber


def project(probabilities: Tensor, atoms: Tensor, grid: Tensor) -> Tensor:
    """Share each atom's probability between its two neighbours on an even grid (Bellemare et al., 2017).

    `probabilities` and `atoms` are (B, N), `grid` is (N,), and each row of the result sums to 1.
    """
    last = grid.shape[0] - 1
    position = ((atoms - grid[0]) * (last / (grid[-1] - grid[0]))).clamp(0.0, float(last))
    nodes = torch.arange(last + 1, device=grid.device, dtype=grid.dtype)
    share = (1 - (position.unsqueeze(2) - nodes).abs()).relu()  # (B, from, to)
    return torch.bmm(probabilities.unsqueeze(1), share).squeeze(1)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    assert logits.shape == target.shape, f"prediction {logits.shape} against target {target.shape}"
    return -(target.detach() * logits.log_softmax(1)).sum(1)


def quantile_huber_loss(quantiles: Tensor, samples: Tensor, levels: Tensor | None = None) -> Tensor:
    """Summed over the N predicted quantiles and averaged over the target's M samples (Dabney et al., 2018).

    `quantiles` and their `levels` are (B, N), and `samples` is (B, M). By default the levels are evenly spaced.
    """
    assert (samples.ndim, len(samples)) == (2, len(quantiles)), f"prediction {quantiles.shape} against {samples.shape}"
    n = quantiles.shape[1]
    if levels is None:
        levels = (torch.arange(n, device=quantiles.device, dtype=quantiles.dtype) + 0.5) / n
    errors = samples.detach().unsqueeze(1) - quantiles.unsqueeze(2)  # (B, quantile, sample)
    weights = (levels.unsqueeze(-1) - (errors < 0).float()).abs()
    return (weights * huber(errors)).sum((1, 2)) / samples.shape[1]
