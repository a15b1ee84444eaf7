"""Any action as one row: float32 values if continuous, int64 indices from 0 if discrete."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import RequestError
from rlexp.core.spaces import Leaf, assemble, choices_and_starts, leaves

# Bounds as large as float32's limit are a way of writing "unbounded", and overflow when scaled.
_LARGEST_REAL_BOUND = 1e30


class ActionCodec:
    def __init__(self, space: gym.Space[Any]) -> None:
        self.space = space
        self._leaves = [leaf for _, leaf in leaves(space, "action")]
        if not sum(math.prod(leaf.shape or ()) for leaf in self._leaves):
            raise RequestError(f"The action space {space} is empty, so there is nothing to learn. Give it an action.")
        boxes = [leaf for leaf in self._leaves if isinstance(leaf, gym.Box)]
        if 0 < len(boxes) < len(self._leaves):
            raise RequestError(
                f"The action space {space} mixes continuous and discrete parts, which no algorithm here "
                "supports. Add a wrapper in env.wrappers that makes it one or the other."
            )
        self.continuous = bool(boxes)
        self.dtype = np.dtype(np.float32 if boxes else np.int64)
        ends = np.cumsum([math.prod(leaf.shape or ()) for leaf in self._leaves]).tolist()
        self._columns = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.width: int = ends[-1]
        self.choices: list[int] = []
        self._first_choice = int(space.start) if isinstance(space, gym.Discrete) else None
        self.bounded = True
        if boxes:
            low = np.concatenate([box.low.reshape(-1) for box in boxes]).astype(np.float64)
            high = np.concatenate([box.high.reshape(-1) for box in boxes]).astype(np.float64)
            self.low, self.high = low, high
            self.bounded = bool((np.maximum(-low, high) < _LARGEST_REAL_BOUND).all())
            if self.bounded:
                self.middle = ((high + low) / 2).astype(np.float32)
                self.half_range = ((high - low) / 2).astype(np.float32)
        else:
            self.choices = [n for leaf in self._leaves for n in choices_and_starts(leaf)[0].tolist()]

    def rows(self, count: int) -> np.ndarray:
        return np.zeros((count, self.width), self.dtype)

    def stretch(self, rows: np.ndarray) -> np.ndarray:
        """From [−1, 1] to the environment's bounds."""
        return self.middle + self.half_range * rows

    def random_rows(self, count: int, rng: np.random.Generator, forbidden: np.ndarray | None = None) -> np.ndarray:
        """Uniform over the choices that are not `forbidden`, or over [−1, 1]."""
        if forbidden is not None:
            scores = np.split(rng.random(forbidden.shape) - forbidden, np.cumsum(self.choices[:-1], dtype=int), axis=1)
            return np.stack([part.argmax(1) for part in scores], axis=1)
        if self.continuous:
            return rng.uniform(-1.0, 1.0, (count, self.width)).astype(np.float32)
        return (rng.random((count, self.width)) * self.choices).astype(np.int64)

    def decode(self, row: np.ndarray) -> Any:
        """A fresh member of the space, from a row in the environment's units. Clips to the bounds."""
        if self._first_choice is not None:
            return row.item() + self._first_choice
        if self.space is self._leaves[0]:
            return _decode_leaf(self._leaves[0], row)
        parts = zip(self._leaves, self._columns, strict=True)
        return assemble(self.space, (_decode_leaf(leaf, row[columns]) for leaf, columns in parts))


def _decode_leaf(leaf: Leaf, values: np.ndarray) -> Any:
    if isinstance(leaf, gym.Discrete):
        return values.item() + int(leaf.start)
    values = values.reshape(leaf.shape)
    if isinstance(leaf, gym.Box):
        if leaf.low.dtype.kind != "f":
            values = np.rint(values)
        values = np.minimum(np.maximum(values, leaf.low), leaf.high)
    elif isinstance(leaf, gym.MultiDiscrete):
        values = values + leaf.start
    return np.array(values, leaf.dtype)
