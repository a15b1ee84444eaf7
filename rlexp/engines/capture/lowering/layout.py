"""Operations that move elements without changing them."""

import math
from typing import Any

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import RULES, Result, Unsupported, as_node, axes, rule
from rlexp.engines.capture.nodes import INT, Node, cast, literal, reshape


@rule("_unsafe_view", "squeeze", "unsqueeze", "detach", "alias", "clone", "_to_copy")
def _same_elements(out: Result, x: Node, *arguments: Any, **options: Any) -> Node:
    return x


@rule("view")
def _view(out: Result, x: Node, shape_or_dtype: Any) -> Node:
    """Rows that hold an image are bytes, and their other numbers are read by viewing those as floats."""
    return x if out.dtype == x.dtype else nodes.apply("Reinterpret", [x], out.shape, out.dtype)


RULES["expand"] = lambda out, x, size, implicit=False: nodes.expand(x, out.shape)
RULES["copy"] = lambda out, x, values, non_blocking=False: nodes.expand(values, out.shape)
RULES["fill"] = lambda out, x, value: nodes.expand(as_node(value, out.dtype), out.shape)
RULES["zero"] = lambda out, x: nodes.full(out.shape, 0, out.dtype)
RULES["t"] = lambda out, x: nodes.transpose(x, range(len(x.shape))[::-1])
RULES["permute"] = lambda out, x, dims: nodes.transpose(x, axes(x, dims))


@rule("transpose")
def _transpose(out: Result, x: Node, first: int, second: int) -> Node:
    order = list(range(len(x.shape)))
    if order:
        order[first], order[second] = order[second], order[first]
    return nodes.transpose(x, order)


@rule("slice")
def _slice(out: Result, x: Node, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Node:
    return nodes.narrow(x, dim % len(x.shape), *slice(start, end, step).indices(x.shape[dim]))


@rule("select")
def _select(out: Result, x: Node, dim: int, index: int) -> Node:
    return _slice(out, x, dim, index, index % x.shape[dim] + 1)


@rule("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def _split(out: Result, x: Node, sizes: int | list[int], dim: int = 0) -> list[Node]:
    sizes = [sizes] * math.ceil(x.shape[dim] / sizes) if isinstance(sizes, int) else sizes
    ends = np.cumsum(sizes).tolist()
    return [_slice(out, x, dim, end - size, end) for size, end in zip(sizes, ends, strict=True)]


RULES["unbind"] = lambda out, x, dim=0: _split(out, x, 1, dim)


@rule("cat")
def _cat(out: Result, parts: list[Node], dim: int = 0) -> Node:
    return nodes.concat([cast(part, out.dtype) for part in parts], dim % len(out.shape))


@rule("stack")
def _stack(out: Result, parts: list[Node], dim: int = 0) -> Node:
    shape = tuple(1 if axis == dim % len(out.shape) else n for axis, n in enumerate(out.shape))
    return _cat(out, [reshape(part, shape) for part in parts], dim)


@rule("slice_backward")
def _pad_with_zeros(out: Result, x: Node, sizes: Any, dim: int, start: int, end: int, step: int) -> Node:
    if step != 1:
        raise Unsupported
    dim %= len(out.shape)
    start, end, _ = slice(start, end).indices(out.shape[dim])
    middle = reshape(x, (*out.shape[:dim], max(end - start, 0), *out.shape[dim + 1 :]))
    return nodes.padded(middle, dim, start, out.shape[dim] - max(start, end))


@rule("select_backward")
def _select_backward(out: Result, x: Node, sizes: Any, dim: int, index: int) -> Node:
    return _pad_with_zeros(out, x, sizes, dim, index, index % out.shape[dim] + 1, 1)


@rule("flip")
def _flip(out: Result, x: Node, dims: list[int]) -> Node:
    for axis in axes(x, dims) if dims else ():
        x = nodes.take(x, nodes.along(literal(np.arange(x.shape[axis])[::-1], INT), axis, len(x.shape)), axis)
    return x
