"""Running statistics that live in the state, so that a captured function can keep them up to date."""

import math

import torch
from torch import Tensor

from rlexp.core.normalizer import scale_for, with_rows
from rlexp.learners.parts import Part, State


class RunningMoments(Part):
    """The mean and variance of each of `width` columns, over all the rows that were added."""

    def __init__(self, width: int) -> None:
        self._width = width

    def initial_state(self) -> State:
        start = {"count": torch.zeros(()), "mean": torch.zeros(self._width), "variance": torch.ones(self._width)}
        return {f"{self.name}.{name}": value.double() for name, value in start.items()}

    def add(self, state: State, rows: Tensor) -> State:
        """`rows` is (B, width)."""
        keys = [f"{self.name}.{name}" for name in ("count", "mean", "variance")]
        count, mean, variance = (state[key] for key in keys)
        return state | dict(zip(keys, with_rows(count, mean, variance, rows.detach().double()), strict=True))

    def scale(self, state: State) -> Tensor:
        """One over each column's deviation."""
        return scale_for(state[f"{self.name}.variance"]).float()

    def standardise(self, state: State, rows: Tensor, limit: float = math.inf) -> Tensor:
        return ((rows - state[f"{self.name}.mean"].float()) * self.scale(state)).clamp(-limit, limit)
