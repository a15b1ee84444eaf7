"""What a node becomes: a view of memory, or a formula over views that has not been worked out yet."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlexp.engines.capture.nodes import DType, Shape


class UnsupportedError(Exception):
    """The graph has an operation that machine code lacks, or would do slowly."""


@dataclass(eq=False)
class Buffer:
    nbytes: int
    memory: np.ndarray | None = None  # None for a temporary, until it is placed


class View(NamedTuple):
    """The offset and strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType
    reach: int = 0  # how far past each of its elements an index may lead

    @property
    def address(self) -> int:
        """Of its first element, once the buffer has been placed."""
        assert self.buffer.memory is not None
        return self.buffer.memory.ctypes.data + self.offset * self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(stride == dense for length, stride, dense in axes if length != 1)


class Formula(NamedTuple):
    """An elementwise operation. Every view in it has the formula's shape. `Take` moves a view on by offsets."""

    op: str
    operands: tuple["Value", ...]
    shape: Shape
    dtype: DType
    number: float = 0  # of a "Literal"


Value = View | Formula
SUMS = "Sums"
"""In the formula that finishes a product, the operation that stands for a·b + bias."""


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def dense(shape: Shape, dtype: DType, buffer: Buffer | None = None, offset: int = 0) -> View:
    """A contiguous view, of a new temporary unless a buffer is given."""
    return View(buffer or Buffer(math.prod(shape) * dtype.itemsize), offset, shape, dense_strides(shape), dtype)


def literal(number: float, shape: Shape, dtype: DType) -> Formula:
    return Formula("Literal", (), shape, dtype, number)


def parts(value: Value) -> Iterator[Value]:
    yield value
    for operand in value.operands if isinstance(value, Formula) else ():
        yield from parts(operand)


def views(value: Value) -> list[View]:
    return list(dict.fromkeys(part for part in parts(value) if isinstance(part, View)))


def _restrided(value: Value, shape: Shape, layout: Callable[[View], tuple[int, Shape]]) -> Value:
    if isinstance(value, View):
        offset, strides = layout(value)
        return value._replace(offset=offset, shape=shape, strides=strides)
    return value._replace(operands=tuple(_restrided(operand, shape, layout) for operand in value.operands), shape=shape)


def broadcast(value: Value, shape: Shape) -> Value:
    def layout(view: View) -> tuple[int, Shape]:
        own = (stride * (length != 1) for length, stride in zip(view.shape, view.strides, strict=True))
        return view.offset, (*[0] * (len(shape) - len(view.shape)), *own)

    return value if value.shape == shape else _restrided(value, shape, layout)


def transposed(value: Value, order: list[int]) -> Value:
    shape = tuple(value.shape[axis] for axis in order)
    return _restrided(value, shape, lambda view: (view.offset, tuple(view.strides[axis] for axis in order)))


def sliced(value: Value, axis: int, start: int, length: int, step: int = 1) -> Value:
    def layout(view: View) -> tuple[int, Shape]:
        stride = view.strides[axis]
        return view.offset + start * stride, (*view.strides[:axis], step * stride, *view.strides[axis + 1 :])

    return _restrided(value, (*value.shape[:axis], length, *value.shape[axis + 1 :]), layout)


def indexable(view: View, axis: int) -> View:
    """The first element of each line along `axis`, from which offsets lead to the others."""
    return view._replace(
        shape=(*view.shape[:axis], 1, *view.shape[axis + 1 :]), reach=(view.shape[axis] - 1) * view.strides[axis]
    )


def reshaped(value: Value, shape: Shape) -> Value | None:
    """None if the elements would have to move."""
    only_ones = [n for n in shape if n != 1] == [n for n in value.shape if n != 1]
    if not (only_ones or all(view.contiguous or not any(view.strides) for view in views(value))):
        return None

    def layout(view: View) -> tuple[int, Shape]:
        if only_ones:
            kept = iter([stride for length, stride in zip(view.shape, view.strides, strict=True) if length != 1])
            return view.offset, tuple(0 if length == 1 else next(kept) for length in shape)
        return view.offset, dense_strides(shape) if any(view.strides) else (0,) * len(shape)

    return _restrided(value, shape, layout)


class Kernel(NamedTuple):
    """`map` stores an operand, and `Add`, `Mul`, `Max` or `Min` joins it to the target, which reduces the axes where
    the target has stride 0. A second operand moves each element of the target on by an offset.

    `product` is a·b + bias (which may be the target itself), or a fourth operand that is a formula of that. `products`
    is one for each index of the first axis, and `transpose` copies a stack of matrices whose columns are contiguous.
    """

    kind: str
    target: View
    operands: tuple[Value, ...]

    @property
    def reads(self) -> list[View]:
        return list(dict.fromkeys(view for operand in self.operands for view in views(operand)))
