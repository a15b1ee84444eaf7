"""Operations along an axis."""

import math
from functools import partial
from typing import Any

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import RULES, Result, arithmetic, axes, compare, is_nan, rule, where
from rlexp.engines.capture.nodes import BOOL, INT, Node, apply, cast, elementwise, literal, reshape


def _widened(x: Node) -> Node:
    return x if x.dtype.kind == "f" else cast(x, INT)


def _reduction(op: str, out: Result, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    x = _widened(cast(x, out.dtype))
    return nodes.total(x, axes(x, dim)) if op == "ReduceSum" else nodes.reduce(op, x, axes(x, dim))


def position(extreme: str, x: Node, axis: int) -> Node:
    """Of the first `Max` or `Min`, or of the first NaN."""
    x, length = _widened(x), x.shape[axis]
    found = elementwise("Or", compare("Equal", x, nodes.reduce(f"Reduce{extreme}", x, [axis])), is_nan(x))
    counting = nodes.along(literal(np.arange(length), INT), axis, len(x.shape))
    return nodes.reduce("ReduceMin", where(found, counting, length - 1, INT), [axis])


def _position(extreme: str, out: Result, x: Node, dim: int | None = None, keepdim: bool = False) -> Node:
    whole = dim is None or not x.shape
    return position(extreme, reshape(x, (x.size,)), 0) if whole else position(extreme, x, axes(x, dim)[0])


def _extreme(extreme: str, out: Result, x: Node, dim: int | None = None, keepdim: bool = False) -> Any:
    value = _reduction(f"Reduce{extreme}", out, x, dim)
    return value if dim is None else [value, _position(extreme, out, x, dim)]


def _running(op: str, out: Result, x: Node, dim: int, dtype: Any = None) -> Node:
    """Each round joins every element to the one twice as far back as in the round before."""
    x, gap = cast(x, out.dtype), 1
    for axis in axes(x, dim):
        while gap < (length := x.shape[axis]):
            joined = arithmetic(op, out, nodes.narrow(x, axis, 0, length - gap), nodes.narrow(x, axis, gap, length))
            x, gap = nodes.concat([nodes.narrow(x, axis, 0, gap), joined], axis), 2 * gap
    return x


for _name, _op in {"sum": "Sum", "prod": "Prod", "amax": "Max", "amin": "Min"}.items():
    RULES[_name] = partial(_reduction, f"Reduce{_op}")
for _op in ("Max", "Min"):
    RULES[_op.lower()], RULES[f"arg{_op.lower()}"] = partial(_extreme, _op), partial(_position, _op)
RULES["cumsum"], RULES["cumprod"] = partial(_running, "Add"), partial(_running, "Mul")


def _truth(op: str, out: Result, x: Node, dim: Any = None, keepdim: bool = False) -> Node:
    return cast(x, BOOL) if dim == [] else _reduction(op, out, cast(x, BOOL), dim)


RULES["any"], RULES["all"] = partial(_truth, "ReduceMax"), partial(_truth, "ReduceMin")


@rule("mean")
def _mean(out: Result, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    return arithmetic("Div", out, _reduction("ReduceSum", out, x, dim), x.size // math.prod(out.shape))


@rule("var")
def _variance(out: Result, x: Node, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Node:
    count = x.size // math.prod(out.shape)
    centred = elementwise("Sub", x, arithmetic("Div", out, nodes.reduce("ReduceSum", x, axes(x, dim)), count))
    squares = nodes.reduce("ReduceSum", elementwise("Mul", centred, centred), axes(x, dim))
    return arithmetic("Div", out, squares, max(0, count - (1 if correction is None else correction)))


def _powers(x: Node, shift: Node, over: list[int]) -> tuple[Node, Node, Node]:
    """x − shift, e to that power, and the sum of those."""
    shifted = elementwise("Sub", x, shift)
    powers = elementwise("Exp", shifted)
    return shifted, powers, nodes.reduce("ReduceSum", powers, over)


@rule("_softmax")
def _softmax(out: Result, x: Node, dim: int, half_to_float: bool) -> Node:
    return elementwise("Div", *_powers(x, nodes.reduce("ReduceMax", x, axes(x, dim)), axes(x, dim))[1:])


@rule("_log_softmax")
def _log_softmax(out: Result, x: Node, dim: int, half_to_float: bool) -> Node:
    shifted, _, total = _powers(x, nodes.reduce("ReduceMax", x, axes(x, dim)), axes(x, dim))
    return elementwise("Sub", shifted, elementwise("Log", total))


@rule("logsumexp")
def _logsumexp(out: Result, x: Node, dim: Any, keepdim: bool = False) -> Node:
    largest = _reduction("ReduceMax", out, x, dim)
    shift = where(compare("Equal", elementwise("Abs", largest), math.inf), 0, largest, out.dtype)
    return elementwise("Add", elementwise("Log", _powers(cast(x, out.dtype), shift, axes(x, dim))[2]), shift)


@rule("topk")
def _top(out: Result, x: Node, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Node]:
    x = reshape(x, x.shape or (1,))
    axis, keys = dim % len(x.shape), cast(x, np.float64 if x.dtype.kind == "f" else INT)
    if x.dtype.kind == "f":  # NaN comes after infinity
        keys = where(is_nan(x), math.inf, elementwise("Min", keys, literal(np.finfo(float).max)), keys.dtype)
    if largest:
        keys = elementwise("Sub", literal(0 if x.dtype.kind == "f" else -1, keys.dtype), keys)
    swapped = list(range(len(x.shape)))
    swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
    keys = nodes.transpose(keys, swapped)
    order = nodes.narrow(nodes.transpose(apply("Order", [keys], keys.shape, INT), swapped), axis, 0, k)
    return [nodes.take(x, order, axis), order]


@rule("sort")
def _sort(out: Result, x: Node, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Node]:
    return _top(out, x, (x.shape or (1,))[dim], dim, descending)
