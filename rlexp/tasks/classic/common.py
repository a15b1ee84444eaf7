"""What the classic tasks share."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor


def centred_box(*limits: float) -> Box:
    high = np.array(limits, np.float32)
    return Box(-high, high)


def uniform(limit: float, *shape: int) -> Tensor:
    """Between ±`limit`."""
    return limit * (2 * torch.rand(shape) - 1)


def wrapped(angle: Tensor) -> Tensor:
    """The same angle, within ±π."""
    return angle - 2 * math.pi * (angle / (2 * math.pi)).round()
