"""A graph of `operations` with fixed shapes, simplified as it is built.

The constructors here fold what they can: layout changes cancel, broadcasts are left implicit, and a contiguous
piece of a source becomes a source of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

Shape = tuple[int, ...]
DType = np.dtype[Any]
BOOL, FLOAT, INT = np.dtype(bool), np.dtype(np.float32), np.dtype(np.int64)


@dataclass(eq=False)
class Node:
    op: str  # a key of `OPERATIONS`. A "Source" is memory that is bound at run time
    inputs: tuple["Node", ...]
    shape: Shape
    dtype: np.dtype[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    origin: str = ""  # PyTorch's operation and the user's line, for messages

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def compact(self) -> "Node":
        """This node without its broadcast, for operations that broadcast by themselves."""
        return self.inputs[0] if self.op == "Expand" else self

    @property
    def number(self) -> float | None:
        """The value of a constant whose elements are all the same."""
        node = self.compact
        return node.attributes["value"].item() if node.op == "Constant" and node.size == 1 else None


def apply(op: str, inputs: Sequence[Node], shape: Shape, dtype: npt.DTypeLike | None = None, **fixed: Any) -> Node:
    return Node(op, tuple(inputs), tuple(shape), inputs[0].dtype if dtype is None else np.dtype(dtype), fixed)


def source(key: tuple[str, str], offset: int, shape: Shape, dtype: npt.DTypeLike) -> Node:
    return apply("Source", [], shape, dtype, key=key, offset=offset)


def literal(value: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Node:
    array = np.array(value, dtype, order="C")
    return apply("Constant", [], array.shape, array.dtype, value=array)


def constant(array: np.ndarray) -> Node:
    if array.size > 1 and (array == array.flat[0]).all() and (np.signbit(array) == np.signbit(array.flat[0])).all():
        return full(array.shape, array.flat[0], array.dtype)
    return literal(array)


def full(shape: Shape, value: Any, dtype: npt.DTypeLike) -> Node:
    return expand(literal(value, dtype), shape)


def expand(x: Node, shape: Shape) -> Node:
    if x.size == math.prod(shape):
        return reshape(x, shape)
    return apply("Expand", [x.compact, literal(shape, INT)], shape)


def reshape(x: Node, shape: Shape) -> Node:
    shape = tuple(shape)
    if x.op == "Reshape":
        x = x.inputs[0]
    if x.shape == shape:
        return x
    if x.op == "Source":
        return source(x.attributes["key"], x.attributes["offset"], shape, x.dtype)
    if x.op == "Constant":
        return literal(x.attributes["value"].reshape(shape))
    if x.op == "Expand" and x.compact.size == 1:
        return expand(reshape(x.compact, ()), shape)
    return apply("Reshape", [x, literal(shape, INT)], shape, allowzero=1)


def transpose(x: Node, order: Sequence[int]) -> Node:
    shape = tuple(x.shape[axis] for axis in order)
    if x.op == "Transpose":
        x, order = x.inputs[0], [x.attributes["perm"][axis] for axis in order]
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved) or x.compact.size == 1:
        return reshape(x, shape)
    return apply("Transpose", [x], shape, perm=list(order))


def cast(x: Node, dtype: npt.DTypeLike) -> Node:
    if x.dtype == dtype:
        return x
    if x.compact.op == "Constant":
        return expand(literal(x.compact.attributes["value"].astype(dtype)), x.shape)
    return elementwise("Cast", x, dtype=dtype, to=np.dtype(dtype))


def narrow(x: Node, axis: int, start: int, stop: int, step: int = 1) -> Node:
    shape = (*x.shape[:axis], len(range(start, stop, step)), *x.shape[axis + 1 :])
    if shape == x.shape:
        return x
    if x.op == "Constant":
        return literal(x.attributes["value"][(slice(None),) * axis + (slice(start, stop, step),)])
    if x.op == "Source" and step == 1 and math.prod(x.shape[:axis]) == 1:
        offset = x.attributes["offset"] + start * math.prod(x.shape[axis + 1 :])
        return source(x.attributes["key"], offset, shape, x.dtype)
    if x.compact.size == 1:
        return expand(x.compact, shape)
    if x.op == "Concat" and x.attributes["axis"] == axis and step == 1:
        begins = 0
        for part in x.inputs:
            if begins <= start and stop <= begins + part.shape[axis]:
                return narrow(part, axis, start - begins, stop - begins)
            begins += part.shape[axis]
    return apply("Slice", [x, *(literal([value], INT) for value in (start, stop, axis, step))], shape)


def concat(parts: Sequence[Node], axis: int) -> Node:
    parts = [part for part in parts if part.size] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    first = parts[0].shape
    shape = (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])
    if len(shape) == 1:  # gradients of biases are rows already, and need no reshape to be joined as rows
        rows = [reshape(part, (1, part.size)) for part in parts]
        if sum(row.op == "Reshape" for row in rows) + 1 < sum(part.op == "Reshape" for part in parts):
            return reshape(concat(rows, 1), shape)
    return apply("Concat", parts, shape, axis=axis)


def padded(x: Node, axis: int, before: int, after: int) -> Node:
    zeros = [full((*x.shape[:axis], length, *x.shape[axis + 1 :]), 0, x.dtype) for length in (before, after)]
    return concat([zeros[0], x, zeros[1]], axis)


def along(vector: Node, axis: int, rank: int) -> Node:
    """With length 1 on every other axis."""
    return reshape(vector, tuple(vector.size if i == axis else 1 for i in range(rank)))


def take(x: Node, index: Node, axis: int) -> Node:
    """`x` and `index` have as many axes as each other, and broadcast on all but `axis`."""
    shape = np.broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), index.shape)
    compact = reshape(index.compact, (1,) * (len(shape) - len(index.compact.shape)) + index.compact.shape)
    taken = np.broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), compact.shape)
    return expand(apply("Take", [x, compact], taken, axis=axis), shape)


def put(x: Node, index: Node, values: Node, axis: int, how: str | None = None) -> Node:
    """`index` broadcasts to `values`. `how` is the operation that joins a value to what is there already."""
    return apply("Put", [x, index.compact, cast(values, x.dtype)], x.shape, axis=axis, how=how)


_NEUTRAL = {"Mul": 1, "Div": 1, "Add": 0, "Sub": 0}


def elementwise(op: str, *operands: Node, dtype: npt.DTypeLike | None = None, **fixed: Any) -> Node:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if op in _NEUTRAL:
        left, right = operands
        if right.number == _NEUTRAL[op]:
            return expand(left, shape)
        if left.number == _NEUTRAL[op] and op in ("Mul", "Add"):
            return expand(right, shape)
    compact = [operand.compact for operand in operands]
    inner = np.broadcast_shapes(*(operand.shape for operand in compact))
    # Work in the shape that the operands had before a reshape, so that the reshapes meet and cancel.
    varying = [operand for operand in compact if operand.number is None]
    if varying and all(operand.op == "Reshape" and operand.shape == inner for operand in varying):
        before = {operand.inputs[0].shape for operand in varying}
        if len(before) == 1:
            earlier = before.pop()
            compact = [reshape(operand, earlier if operand.number is None else ()) for operand in compact]
            return expand(reshape(apply(op, compact, earlier, dtype, **fixed), inner), shape)
    return expand(apply(op, compact, inner, dtype, **fixed), shape)


def reduce(op: str, x: Node, axes: Sequence[int]) -> Node:
    """Keeps the reduced axes, with length 1."""
    axes = sorted(axis for axis in axes if x.shape[axis] != 1)
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return apply(op, [x, literal(axes, INT)], shape, keepdims=1) if axes else x


def total(x: Node, axes: Sequence[int]) -> Node:
    """As `reduce`. The sums of a matrix's rows or columns are a product with ones, which is several times faster."""
    plain, axes = reduce("ReduceSum", x, axes), sorted(axis for axis in axes if x.shape[axis] != 1)
    if not axes or x.dtype != FLOAT:
        return plain
    before, after, length = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[-1] + 1 :]), x.size // plain.size
    if before * length * after != x.size or not min(before, after) == 1 < before * after:
        return plain
    rows = reshape(x, (length, after)) if before == 1 else transpose(reshape(x, (before, length)), (1, 0))
    return reshape(matrix_product(literal(np.ones((1, length)), FLOAT), rows), plain.shape)


def matrix_product(a: Node, b: Node, bias: Node | None = None) -> Node:
    """`a @ b + bias` for matrices."""
    shape = (a.shape[0], b.shape[1])
    if shape[1] == 1 < shape[0]:  # a row times a matrix has a faster kernel than a matrix times a column
        row_bias = None if bias is None else reshape(bias.compact, (1, bias.compact.size))
        return reshape(matrix_product(transpose(b, (1, 0)), transpose(a, (1, 0)), row_bias), shape)
    flipped = [int(x.op == "Transpose") for x in (a, b)]
    operands = [x.inputs[0] if flip else x for x, flip in zip((a, b), flipped, strict=True)]
    operands += [] if bias is None else [bias.compact]
    return apply("Gemm", operands, shape, transA=flipped[0], transB=flipped[1])
