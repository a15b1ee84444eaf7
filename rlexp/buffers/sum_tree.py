"""Drawing rows in proportion to their weights, in logarithmic time."""

import numpy as np
import torch

from rlexp.core.arrays import Array, namespace, take, zeros

FAN_OUT = 32
"""Wide, because each level costs a few array calls whatever its width. A million rows need four levels."""


class SumTree:
    """Every node is the sum of its children, added afresh at each change, so no rounding error builds up."""

    def __init__(self, size: int, device: torch.device | None) -> None:
        self.levels: list[Array] = []  # from the leaves up, each (groups, FAN_OUT)
        while not self.levels or size > 1:
            size = -(-size // FAN_OUT)
            self.levels.append(zeros((size, FAN_OUT), np.float64, device))
        self.leaves = self.levels[0].reshape(-1)

    def set(self, index: Array, weights: Array) -> None:
        """A row that is named twice gets the larger of its weights."""
        if isinstance(self.leaves, np.ndarray):
            self.leaves[index] = 0.0
            np.maximum.at(self.leaves, index, weights)
        else:
            self.leaves.scatter_reduce_(0, index, weights, "amax", include_self=False)
        for below, above in zip(self.levels, self.levels[1:], strict=False):
            index = index // FAN_OUT
            above.reshape(-1)[index] = take(below, index).sum(1)

    def rebuild(self) -> None:
        for below, above in zip(self.levels, self.levels[1:], strict=False):
            above.reshape(-1)[: len(below)] = below.sum(1)

    def find(self, uniform: Array) -> Array:
        """The row at each fraction of the total weight. A row of weight 0 is never found."""
        xp = namespace(uniform)
        mass = uniform * self.levels[-1].sum()
        index = xp.zeros_like(uniform, dtype=xp.int64)
        for level in reversed(self.levels):
            children = take(level, index)
            running = children.cumsum(1)
            # The second test and the clip keep a rounding error from leading past either end.
            passed = (running <= mass[:, None]) & (running < running[:, -1:])
            mass = (mass - (children * passed).sum(1)).clip(0.0)
            index = index * FAN_OUT + passed.sum(1)
        return index
