"""Reading and writing by index. As in PyTorch, an index that is out of range is an error."""

import math
from functools import partial
from typing import Any

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import RULES, Result, Unsupported, arithmetic, as_node, compare, rule, where
from rlexp.engines.capture.nodes import INT, Node, Shape, cast, elementwise, literal, reshape

_JOINS = {None: None, "add": "Add", "sum": "Add", "multiply": "Mul", "prod": "Mul", "amax": "Max", "amin": "Min"}


def _checked(out: Result, index: Node, length: int, from_the_end: bool = False) -> Node:
    """An index that is out of range is reported, and meanwhile reads or writes the first element."""
    index = cast(index, INT)
    if index.compact.op == "Constant":  # PyTorch has just checked it
        return nodes.expand(literal(index.compact.attributes["value"] % length), index.shape)
    if from_the_end:
        index = where(compare("Less", index, 0), elementwise("Add", index, literal(length, INT)), index, INT)
    outside = elementwise("Or", compare("Less", index, 0), compare("LessOrEqual", length, index))
    out.forbid(outside, f"an index is out of range for a length of {length:,}")
    return where(outside, 0, index, INT)


def _with_an_axis(x: Node) -> Node:
    return reshape(x, x.shape or (1,))


def _cut_to(x: Node, shape: Shape, but: int | None = None) -> Node:
    for axis, length in enumerate(shape):
        x = x if axis == but else nodes.narrow(x, axis, 0, length)
    return x


def _along(x: Node, dim: int, index: Node) -> tuple[Node, int, Node]:
    x = _with_an_axis(x)
    return x, dim % len(x.shape), nodes.along(index, dim % len(x.shape), len(x.shape))


@rule("gather")
def _gather(out: Result, x: Node, dim: int, index: Node, sparse_grad: bool = False) -> Node:
    x, index = _with_an_axis(x), _with_an_axis(index)
    axis = dim % len(x.shape)
    return nodes.take(_cut_to(x, index.shape, axis), _checked(out, index, x.shape[axis]), axis)


@rule("index_select")
def _index_select(out: Result, x: Node, dim: int, index: Node) -> Node:
    x, axis, index = _along(x, dim, index)
    return nodes.take(x, _checked(out, index, x.shape[axis]), axis)


RULES["embedding"] = lambda out, table, index, *options: _index_select(out, table, 0, index)


@rule("scatter")
def _scatter(out: Result, x: Node, dim: int, index: Node, values: Any, reduce: str | None = None) -> Node:
    if not index.size:
        return x
    x, index, values = _with_an_axis(x), _with_an_axis(index), as_node(values, x.dtype)
    axis, values = dim % len(x.shape), _cut_to(values, index.shape) if values.shape else values
    index, values = _checked(out, index, x.shape[axis]), nodes.expand(values, index.shape)
    corner = nodes.put(_cut_to(x, index.shape, axis), index, values, axis, _JOINS[reduce])
    for other in reversed(range(len(x.shape))):  # the index may be shorter than `x`, whose rest stays
        rest = nodes.narrow(_cut_to(x, corner.shape[:other]), other, corner.shape[other], x.shape[other])
        corner = nodes.concat([corner, rest], other)
    return corner


RULES["scatter_add"] = partial(_scatter, reduce="add")


@rule("scatter_reduce")
def _scatter_reduce(
    out: Result, x: Node, dim: int, index: Node, values: Node, reduce: str, include_self: bool = True
) -> Node:
    if reduce not in _JOINS:
        raise Unsupported
    if not include_self:  # any of the values is a start that leaves an extreme as it is
        x = _scatter(out, x, dim, index, {"sum": 0, "prod": 1}.get(reduce, values))
    return _scatter(out, x, dim, index, values, reduce)


@rule("index_add")
def _index_add(out: Result, x: Node, dim: int, index: Node, values: Node, alpha: float = 1) -> Node:
    x, axis, index = _along(x, dim, index)
    values = reshape(arithmetic("Mul", out, values, alpha), (*x.shape[:axis], index.size, *x.shape[axis + 1 :]))
    return nodes.put(x, _checked(out, index, x.shape[axis]), values, axis, "Add") if index.size else x


class _Indexed:
    """`x[indices]` as a choice along the middle axis of `x` in three: those before, those indexed, and the rest."""

    def __init__(self, out: Result, x: Node, indices: list[Node | None]) -> None:
        given: dict[int, Node] = {}
        axis = 0
        for index in indices:
            for part in [index] if index is None or index.dtype.kind == "i" else _positions(index):
                given |= {} if part is None else {axis: _checked(out, part, x.shape[axis], from_the_end=True)}
                axis += 1
        # Indexed axes that are not side by side go first.
        before = list(range(min(given))) if max(given) - min(given) < len(given) else []
        after = [axis for axis in range(len(x.shape)) if axis not in (*before, *given)]
        self.order = [*before, *given, *after]
        index = literal(0, INT)
        for axis, part in given.items():
            scaled = index if index.number == 0 else elementwise("Mul", index, literal(x.shape[axis], INT))
            index = elementwise("Add", scaled, part)
        first, middle, last = ([x.shape[axis] for axis in axes] for axes in (before, given, after))
        self.shape, self.index = (*first, *index.shape, *last), nodes.along(index, 1, 3)
        self.x = reshape(nodes.transpose(x, self.order), (math.prod(first), math.prod(middle), math.prod(last)))


def _positions(mask: Node) -> list[Node]:
    if mask.compact.op != "Constant":
        raise Unsupported
    return [literal(axis, INT) for axis in np.broadcast_to(mask.compact.attributes["value"], mask.shape).nonzero()]


@rule("index", "_unsafe_index")
def _index(out: Result, x: Node, indices: list[Node | None]) -> Node:
    indexed = _Indexed(out, x, indices)
    return nodes.take(indexed.x, indexed.index, 1)


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(out: Result, x: Node, indices: Any, values: Node, accumulate: bool = False, *rest: Any) -> Node:
    *skipped, mask = indices
    if not any(skipped) and mask is not None and mask.dtype.kind != "i" and values.size == 1:
        mask = reshape(cast(mask, bool), mask.shape + (1,) * (len(x.shape) - len(skipped) - len(mask.shape)))
        values = reshape(values, ())
        return where(mask, arithmetic("Add", out, x, values) if accumulate else values, x, x.dtype)
    indexed = _Indexed(out, x, indices)
    if not indexed.index.size:
        return x
    values = nodes.expand(
        reshape(values, values.shape[max(0, len(values.shape) - len(indexed.shape)) :]), indexed.shape
    )
    values = reshape(values, (indexed.x.shape[0], indexed.index.size, indexed.x.shape[2]))
    written = nodes.put(indexed.x, indexed.index, values, 1, "Add" if accumulate else None)
    return nodes.transpose(
        reshape(written, tuple(x.shape[i] for i in indexed.order)), np.argsort(indexed.order).tolist()
    )
