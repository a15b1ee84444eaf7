"""Pooling, one axis at a time. Each axis has a matrix that says how much of each input goes into each output.

The work is done with the channels last, where convolutions leave them and where they fill whole vectors.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.reductions import position
from rlexp.engines.capture.lowering.rules import RULES, Result, where
from rlexp.engines.capture.nodes import INT, Node, Shape, elementwise, literal, reshape


def _channels_last(x: Node, rank: int) -> Node:
    """(rows, *axes, channels), where `rank` axes are pooled."""
    x = reshape(x, (math.prod(x.shape[: -rank - 1]), *x.shape[-rank - 1 :]))
    return nodes.transpose(x, (0, *range(2, rank + 2), 1))


def _channels_first(x: Node) -> Node:
    return nodes.transpose(x, (0, len(x.shape) - 1, *range(1, len(x.shape) - 1)))


def _members(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(outputs, widest window): each window's inputs and their shares. A narrow one repeats its first, with none."""
    members = np.argsort(shares == 0, axis=1, kind="stable")[:, : (shares != 0).sum(1).max()]
    weights = np.take_along_axis(shares, members, 1)
    return np.where(weights != 0, members, members[:, :1]), weights


def _table(values: np.ndarray, axis: int, rank: int, dtype: Any) -> Node:
    return literal(values.reshape((1,) * axis + values.shape + (1,) * (rank - axis - 1)), dtype)


def _windows(x: Node, axis: int, members: np.ndarray) -> Node:
    """`axis` becomes two: the window, and the place in it."""
    spread = reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
    return nodes.take(spread, _table(members, axis, len(x.shape), INT), axis + 1)


def _without(x: Node, axis: int) -> Node:
    return reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def _average(x: Node, matrices: Sequence[np.ndarray]) -> Node:
    x = _channels_last(x, len(matrices))
    for axis, shares in enumerate(matrices, 1):
        (members, weights), table = _members(shares), partial(_table, axis=axis, rank=len(x.shape))
        terms = elementwise("Mul", _windows(x, axis, members), table(weights, dtype=x.dtype))
        terms = terms if weights.all() else where(table(weights != 0, dtype=bool), terms, 0, x.dtype)  # 0·∞ is NaN
        x = _without(nodes.reduce("ReduceSum", terms, [axis + 1]), axis + 1)
    return _channels_first(x)


def _maximum(x: Node, matrices: Sequence[np.ndarray]) -> list[Node]:
    """And where in its image each lies. The last axis goes first, so that of equals the first in reading order wins."""
    image = x.shape[-len(matrices) :]
    x, places = _channels_last(x, len(image)), literal(np.arange(math.prod(image)).reshape(1, *image, 1), INT)
    for axis, shares in reversed(list(enumerate(matrices, 1))):
        members = _members(shares)[0]
        windows = _windows(x, axis, members)
        chosen = nodes.take(_table(members, axis, len(x.shape), INT), position("Max", windows, axis + 1), axis + 1)
        places = nodes.take(places, _without(chosen, axis + 1), axis)
        x = _without(nodes.reduce("ReduceMax", windows, [axis + 1]), axis + 1)
    return [_channels_first(x), _channels_first(places)]


def _maximum_backward(rank: int, out: Result, gradient: Node, x: Node, *arguments: Any) -> Node:
    gradient, places = (_channels_last(node, rank) for node in (gradient, arguments[-1]))
    (rows, *grid, channels), image = gradient.shape, x.shape[-rank:]
    gradient, places = (reshape(node, (rows, math.prod(grid), channels)) for node in (gradient, places))
    total = nodes.put(nodes.full((rows, math.prod(image), channels), 0, x.dtype), places, gradient, 1, "Add")
    return _channels_first(reshape(total, (rows, *image, channels)))


def _sliding(
    rank: int,
    given: Shape,
    pooled: Shape,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> list[np.ndarray]:
    matrices: list[np.ndarray] = []
    by_axis = [np.broadcast_to(value, rank).tolist() for value in (size, stride or size, padding, dilation)]
    for length, count, width, step, pad, gap in zip(given[-rank:], pooled[-rank:], *by_axis, strict=True):
        members = np.arange(count)[:, None] * step - pad + np.arange(width) * gap
        inside = (members[:, :, None] == np.arange(length)).any(1)
        counted = (members < length + pad).sum(1) if counts_padding else inside.sum(1)
        matrices.append(inside / (counted[:, None] if divisor is None else 1 if matrices else divisor))
    return matrices


def _averaging(
    rank: int, given: Shape, pooled: Shape, size: Any, stride: Any = (), padding: Any = 0, _: bool = False, *rest: Any
) -> list[np.ndarray]:
    return _sliding(rank, given, pooled, size, stride, padding, 1, *rest)


def _adaptive(rank: int, given: Shape, pooled: Shape, *_: Any) -> list[np.ndarray]:
    matrices = []
    for length, count in zip(given[-rank:], pooled[-rank:], strict=True):
        window, place = np.ogrid[:count, :length]
        inside = (window * length // count <= place) & (place * count < (window + 1) * length)
        matrices.append(inside / inside.sum(1, keepdims=True))
    return matrices


def _register(rank: int) -> None:
    for name, shares in {f"avg_pool{rank}d": _averaging, f"_adaptive_avg_pool{rank}d": _adaptive}.items():
        RULES[name] = lambda out, x, *rest, shares=shares: _average(x, shares(rank, x.shape, out.shape, *rest))
        RULES[f"{name}_backward"] = lambda out, gradient, x, *rest, shares=shares: _average(
            gradient, [matrix.T for matrix in shares(rank, x.shape, gradient.shape, *rest)]
        )
    for name, shares in {f"max_pool{rank}d_with_indices": _sliding, f"adaptive_max_pool{rank}d": _adaptive}.items():
        RULES[name] = lambda out, x, *rest, shares=shares: _maximum(x, shares(rank, x.shape, out.shape, *rest[:4]))
        RULES[f"{name}_backward"] = partial(_maximum_backward, rank)


_register(2)
_register(3)
