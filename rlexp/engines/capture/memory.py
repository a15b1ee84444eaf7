"""Which node each traced tensor holds.

A tensor is known by the memory that it views, because autograd hands back new objects for old values.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.engines.capture import nodes
from rlexp.engines.capture.nodes import INT, Node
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
        self._made_here: set[int] = set()
        self._keep_alive: list[Tensor] = []  # or a freed storage's address would be given to another

    def is_constant(self, tensor: Tensor) -> bool:
        return _storage(tensor) not in self._views

    def is_temporary(self, tensor: Tensor) -> bool:
        """Whether the traced function made it, unlike its arguments, a module's attribute or a global."""
        return _storage(tensor) in self._made_here

    def note_made(self, tensor: Tensor) -> None:
        self._made_here.add(_storage(tensor))
        self._keep_alive.append(tensor)

    def bind(self, tensor: Tensor, node: Node) -> None:
        self._views.setdefault(_storage(tensor), {}).setdefault(_View.of(tensor), node)
        self._keep_alive.append(tensor)

    def node(self, tensor: Tensor) -> Node:
        if self.is_constant(tensor):
            return _constant(tensor)
        view = _View.of(tensor)
        if (known := self._views[_storage(tensor)].get(view)) is not None:
            return known
        positions = view.positions()
        return nodes.reshape(_gathered(self._whole(tensor), positions), view.shape)

    def overwrite(self, target: Tensor, node: Node) -> None:
        """`target` is about to be changed in place, so other views of its storage are out of date."""
        view, views = _View.of(target), {}
        if target.numel() < (size := _storage_size(target)):
            operands = [self._whole(target), nodes.literal(view.positions(), INT), nodes.reshape(node, (node.size,))]
            views[_View(0, (size,), (1,), view.dtype)] = nodes.apply("ScatterElements", operands, (size,))
        self._views[_storage(target)] = views | {view: node}

    def _whole(self, tensor: Tensor) -> Node:
        """All of the tensor's storage, as a vector."""
        size = _storage_size(tensor)
        if self.is_constant(tensor):
            return _constant(tensor.as_strided((size,), (1,), 0))
        for view, node in self._views[_storage(tensor)].items():
            order = np.argsort(positions := view.positions())
            if view.dtype == dtype_of(tensor) and np.array_equal(positions[order], np.arange(size)):
                return _gathered(nodes.reshape(node, (size,)), order)
        raise CaptureError("it reads a tensor's memory as another type, or beyond the tensor's own elements")


def _gathered(vector: Node, positions: np.ndarray) -> Node:
    if np.array_equal(positions, np.arange(vector.size)):
        return vector
    return nodes.apply("Gather", [vector, nodes.literal(positions, INT)], positions.shape, axis=0)


def _constant(tensor: Tensor) -> Node:
    with torch._C.DisableTorchFunction():
        return nodes.constant(tensor.detach().numpy().astype(dtype_of(tensor)))


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _storage_size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def dtype_of(tensor: Tensor) -> np.dtype[Any]:
    if tensor.dtype in (torch.bfloat16, torch.complex64, torch.complex128):
        raise CaptureError(f"it uses {tensor.dtype}")
    return np.dtype(str(tensor.dtype).removeprefix("torch."))
