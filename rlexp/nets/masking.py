"""Keeping a choice to the allowed actions (Huang and Ontañón, 2020)."""

import torch
from torch import Tensor

from rlexp.core.observations import ObservationCodec
from rlexp.nets.history import Observations, Recall, Sequences

_NEVER = -1e30  # with −∞, a probability of 0 times its logarithm would be NaN


def masked(scores: Tensor, obs: Observations, codec: ObservationCodec) -> Tensor:
    """`scores` is (B, Σ choices). Those of forbidden actions become so low that their probability is exactly 0."""
    if codec.mask is None:
        return scores
    rows = obs.asked if isinstance(obs, Recall | Sequences) else obs
    forbidden = rows[:, codec.mask] if isinstance(rows, Tensor) else rows[-1]
    return torch.where(forbidden != 0, _NEVER, scores)


def best_of_each(scores: Tensor, choices: list[int]) -> Tensor:
    """(B, components): the choice with the highest score in each component of the action."""
    return torch.cat([part.argmax(1, keepdim=True) for part in scores.split(choices, 1)], dim=1)
