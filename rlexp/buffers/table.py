"""Named columns of equal length, on the host or on a GPU."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from rlexp.core.arrays import Array, take, to_host, write_later, zeros
from rlexp.core.env_spaces import Spaces
from rlexp.core.transitions import Column
from rlexp.core.tree import Tree

Draws = Mapping[str, Array]
"""All that the host decides about one batch, such as its row numbers."""


class Source(Protocol):
    device: torch.device | None  # None for NumPy storage on the host

    def sample(self, draws: Draws) -> dict[str, Array]:
        """A pure function of the draws and the stored arrays, so that a GPU can capture it."""


_Sample = TypeVar("_Sample", bound=Callable[..., dict[str, Array]])


def row_by_row(sample: _Sample) -> _Sample:
    """Marks a `sample` whose row i follows from row i of the draws alone, so that one call can serve many batches.

    The mark is on the method, so a subclass that overrides it is not taken to be of this kind.
    """
    sample.row_by_row = True  # type: ignore[attr-defined]
    return sample


def samples_row_by_row(source: Source) -> bool:
    return hasattr(source.sample, "row_by_row")


class Windows(NamedTuple):
    """For a memory: batches are runs of consecutive steps, and the buffer gets whole vector steps in order."""

    length: int
    burn_in: int
    n_envs: int
    memory_width: int


@dataclass(frozen=True)
class Layout:
    """What an agent tells the buffer that it builds."""

    spaces: Spaces
    gamma: float
    device: torch.device
    rng: np.random.Generator
    next_action: bool = False
    extras: Mapping[str, Column] = field(default_factory=dict)
    make_env: Callable[[], Any] | None = None
    frame_stack: int = 1  # each part of an observation is this many frames, one after another
    collected_on: torch.device | None = None  # the GPU that steps are made on, if they are
    windows: Windows | None = None

    @property
    def columns(self) -> dict[str, Column]:
        observation = Column((self.spaces.observation.width,), self.spaces.observation.dtype.type)
        return {
            "obs": observation,
            "action": Column((self.spaces.action.width,), self.spaces.action.dtype.type),
            "reward": Column(),
            "next_obs": observation,
            "terminated": Column(),
            "truncated": Column(),
            "episode_id": Column(dtype=np.int64),
            **({} if self.windows is None else {"memory": Column((self.windows.memory_width,))}),
            **self.extras,
        }

    @property
    def row_bytes(self) -> int:
        return sum(math.prod(column.shape) * np.dtype(column.dtype).itemsize for column in self.columns.values())


class Table:
    order: np.ndarray | None = None
    """The rows in the order that `minibatches` starts from, if that is not the one in which they lie."""
    run_length = 1
    """So many rows of that order stay together when it is shuffled."""

    def __init__(self, size: int, columns: Mapping[str, Column], device: torch.device | None) -> None:
        self.size = size
        self.device = device
        self.columns = {name: zeros((size, *kind.shape), kind.dtype, self.device) for name, kind in columns.items()}

    def put(self, start: int, values: Mapping[str, Array]) -> None:
        for name, rows in values.items():
            write_later(self.columns[name], slice(start, start + len(rows)), rows)

    def first_rows(self, count: int) -> Tree:
        """What `restore` needs to bring them back. On the host these are views."""
        return {name: to_host(column[:count]) for name, column in self.columns.items()}

    def restore(self, saved: Tree) -> None:
        self.put(0, saved)

    def minibatches(self, batch_size: int | None, rng: np.random.Generator) -> Iterator[Draws]:
        """Each row once, shuffled. The last minibatch may be short; with no size there is one, in order."""
        order = self.passes(1, batch_size, rng)[0]
        for start in range(0, self.size, batch_size or self.size):
            yield {"index": order[start : start + (batch_size or self.size)]}

    def passes(self, count: int, batch_size: int | None, rng: np.random.Generator) -> np.ndarray:
        """(count, size): the order of the rows in so many calls of `minibatches`."""
        runs = (np.arange(self.size) if self.order is None else self.order).reshape(-1, self.run_length)
        turns = np.tile(np.arange(len(runs)), (count, 1))
        turns = turns if batch_size is None else rng.permuted(turns, axis=1, out=turns)
        return runs.take(turns, axis=0).reshape(count, -1)

    def minibatch_sizes(self, batch_size: int | None) -> list[int]:
        full = min(batch_size or self.size, self.size)
        return [full, self.size % full] if self.size % full else [full]

    @row_by_row
    def sample(self, draws: Draws) -> dict[str, Array]:
        index = draws["index"]
        return {name: take(column, index) for name, column in self.columns.items()}
