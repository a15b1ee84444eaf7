"""Which node each traced tensor holds.

A tensor is known by the memory that it views, because autograd hands back new objects for old values.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.engines.capture import nodes
from rlexp.engines.capture.nodes import INT, Node
from rlexp.engines.guards.dispatch import storage
from rlexp.engines.program import CaptureError


class _View(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, tensor: Tensor) -> "_View":
        strides = tuple(stride * (length > 1) for stride, length in zip(tensor.stride(), tensor.shape, strict=True))
        return cls(int(tensor.storage_offset()), tuple(tensor.shape), strides, dtype_of(tensor))

    def positions(self) -> np.ndarray:
        """Where each element lies in the storage."""
        steps = np.indices(self.shape, sparse=True)
        return np.ravel(self.offset + sum(step * stride for step, stride in zip(steps, self.strides, strict=True)))


class Memory:
    def __init__(self) -> None:
        self._views: dict[int, dict[_View, Node]] = {}  # by storage; one that is absent holds constants
        self._keep_alive: list[torch.UntypedStorage] = []  # or a freed storage's address would be given to another

    def is_constant(self, tensor: Tensor) -> bool:
        return storage(tensor) not in self._views or not tensor.numel()

    def bind(self, tensor: Tensor, node: Node) -> None:
        self._views.setdefault(storage(tensor), {}).setdefault(_View.of(tensor), node)
        self._keep_alive.append(tensor.untyped_storage())

    def node(self, tensor: Tensor) -> Node:
        if self.is_constant(tensor):
            return _constant(tensor)
        view = _View.of(tensor)
        if (known := self._views[storage(tensor)].get(view)) is not None:
            return known
        return nodes.reshape(_gathered(self._whole(tensor), view.positions()), view.shape)

    def overwrite(self, target: Tensor, node: Node) -> None:
        """`target` is about to be changed in place, so the views that share an element with it are out of date."""
        view, views, size = _View.of(target), {}, _storage_size(target)
        if target.numel() < size:
            changed = np.zeros(size, bool)
            changed[positions := view.positions()] = True
            known = self._views.get(storage(target), {}).items()
            views = {old: x for old, x in known if old.dtype == view.dtype and not changed[old.positions()].any()}
            views[_View(0, (size,), (1,), view.dtype)] = _patched(self._whole(target), positions, node)
        self._views[storage(target)] = views | {view: node}
        self._keep_alive.append(target.untyped_storage())

    def _whole(self, tensor: Tensor) -> Node:
        """All of the tensor's storage, as a vector."""
        size = _storage_size(tensor)
        if self.is_constant(tensor):
            return _constant(tensor.as_strided((size,), (1,), 0))
        for view, node in self._views[storage(tensor)].items():
            if view.dtype == dtype_of(tensor) and node.size == size:
                axes = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
                if np.array_equal(view.positions().reshape(view.shape).transpose(axes).ravel(), np.arange(size)):
                    return nodes.reshape(nodes.transpose(node, axes), (size,))
        raise CaptureError("it reads a tensor's memory as another type, or beyond the tensor's own elements")


def _as_columns(vector: Node, positions: np.ndarray) -> tuple[Node, int, int] | None:
    """The vector as a matrix and a range of its columns, if the positions are just those, as most views' are."""
    length = next(iter(np.flatnonzero(np.diff(positions) != 1) + 1), len(positions))
    rows, start = len(positions) // int(length), int(positions[0])
    if vector.size % rows or start + length > vector.size // rows:
        return None
    if not np.array_equal(np.arange(vector.size).reshape(rows, -1)[:, start : start + length].ravel(), positions):
        return None
    return nodes.reshape(vector, (rows, vector.size // rows)), start, start + int(length)


def _gathered(vector: Node, positions: np.ndarray) -> Node:
    if (columns := _as_columns(vector, positions)) is None:
        return nodes.take(vector, nodes.literal(positions, INT), 0)
    return nodes.narrow(columns[0], 1, *columns[1:])


def _patched(vector: Node, positions: np.ndarray, values: Node) -> Node:
    if (columns := _as_columns(vector, positions)) is None:
        return nodes.put(vector, nodes.literal(positions, INT), nodes.reshape(values, (values.size,)), 0)
    matrix, start, end = columns
    before, after = nodes.narrow(matrix, 1, 0, start), nodes.narrow(matrix, 1, end, matrix.shape[1])
    middle = nodes.reshape(values, (matrix.shape[0], end - start))
    return nodes.reshape(nodes.concat([before, middle, after], 1), vector.shape)


def _constant(tensor: Tensor) -> Node:
    with torch._C.DisableTorchFunction():
        return nodes.constant(tensor.detach().numpy().astype(dtype_of(tensor)))


def _storage_size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def dtype_of(tensor: Tensor) -> np.dtype[Any]:
    if tensor.dtype == torch.bfloat16 or tensor.dtype.is_complex:
        raise CaptureError(f"it uses {tensor.dtype}")
    return np.dtype(str(tensor.dtype).removeprefix("torch."))
