"""Prioritised replay (Schaul et al., 2016)."""

from typing import Literal

import numpy as np

from rlexp.buffers.replay import Replay
from rlexp.buffers.sum_tree import SumTree
from rlexp.buffers.table import Draws, Layout
from rlexp.core.arrays import Array, namespace, take, to_float32, to_host, write, zeros
from rlexp.core.checks import Fraction, Positive, PositiveCount
from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.core.schedules import FractionRate, Linear
from rlexp.core.state import Saved, Tree

_LARGEST_PRIORITY = 1e30


class PrioritizedReplay(Replay):
    """Draws row i with probability ∝ p_i^α, and weights it by p_i^(−αβ) over the batch's largest such weight.

    A new row gets the largest priority so far.
    """

    saved = Saved(largest="_largest")

    def __init__(
        self,
        layout: Layout,
        *,
        capacity: PositiveCount = 1_000_000,
        n_step: PositiveCount = 1,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        alpha: Fraction = 0.6,
        beta: FractionRate = Linear(0.4, 1.0),  # noqa: B008 (it is frozen)
        epsilon: Positive = 1e-5,
    ) -> None:
        super().__init__(layout, capacity=capacity, n_step=n_step, device=device)
        self._alpha, self._beta, self._epsilon = alpha, beta, epsilon
        self._tree = SumTree(capacity, self.device)  # holds p^α
        self._largest = zeros((1,), np.float64, self.device) + 1.0
        self._waiting: set[int] = set()  # new rows, which enter the tree together at the next draw

    @property
    def written_by_updates(self) -> list[Array]:
        """On the host there is nothing: an update returns its errors, and `reprioritise` is called with them."""
        return [] if self.device is None else [*self._tree.levels, self._largest]

    def reset(self) -> None:
        super().reset()
        self._settle()
        self._waiting.clear()
        self._largest[:] = 1.0
        for level in self._tree.levels:
            level[:] = 0.0

    def _note_new(self, start: int, count: int, linked: list[int]) -> None:
        self._waiting.update(range(start, start + count), linked if self._next_action else ())

    def _admit_waiting(self) -> None:
        if self._waiting:
            index = np.fromiter(self._waiting, np.int64, len(self._waiting))
            drawable = self._drawable[index] if self._next_action else np.ones(len(index), bool)
            if self.device is None:
                self._admit(index, drawable)
            else:
                DEVICE_QUEUE.add(self._largest.device, self._admit, index, drawable)
            self._waiting.clear()

    def _admit(self, index: Array, drawable: Array) -> None:
        self._tree.set(index, self._largest * drawable)

    def blank_draws(self, batch_size: int) -> Draws:
        return {"uniform": np.zeros(batch_size), "beta": np.zeros(())} | self._bounds(batch_size)

    def draw(self, batch_size: int, remaining: float = 1.0) -> Draws:
        self._require_rows()
        self._admit_waiting()
        return {"uniform": self._rng.random(batch_size), "beta": np.array(self._beta(remaining))} | self._bounds(
            batch_size
        )

    def sample(self, draws: Draws) -> dict[str, Array]:
        self._settle()
        index = self._tree.find(draws["uniform"])
        priority = take(self._tree.leaves, index).clip(1e-300)  # an update is captured on an empty buffer
        weight = to_float32((priority.min() / priority) ** draws["beta"])
        return super().sample({**draws, "index": index}) | {"weight": weight, "index": index}

    def reprioritise(self, index: Array, errors: Array) -> None:
        """Set each drawn row's priority to |error| + ε."""
        self._settle()
        xp = namespace(errors)
        # A NaN stops the run at the next check, and must not break the tree before then.
        sizes = xp.fmin(abs(xp.asarray(errors, dtype=xp.float64)), xp.full_like(self._largest, _LARGEST_PRIORITY))
        weights = (sizes + self._epsilon) ** self._alpha
        self._tree.set(index, weights)
        self._largest[:] = xp.maximum(self._largest, weights.max())

    def state_dict(self) -> Tree:
        self._admit_waiting()
        return super().state_dict() | {"priorities": to_host(self._tree.leaves[: self.size])}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self._waiting.clear()  # a data set's rows were added before this, and their saved priorities must stand
        write(self._tree.leaves, slice(self.size), state["priorities"])
        self._tree.rebuild()
