"""PyTorch's operations in terms of ONNX's.

A rule gets the shape and type of the real result, then the operation's arguments with each tensor replaced by
its node. The tracer reshapes and casts what the rule returns. An operation with no rule, or whose rule raises
`Unsupported`, goes through PyTorch's decomposition into simpler ones.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.nodes import BOOL, FLOAT, INT, Node, Shape, apply, cast, elementwise, literal, reshape


class Unsupported(Exception):
    """The rule does not cover these arguments."""


class Result(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]


Rule = Callable[..., Node | Sequence[Node]]
_AnyRule = TypeVar("_AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}

FILLED_LIKE = {
    *("zeros_like", "ones_like", "full_like", "empty_like"),
    *("new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided"),
}
"""Operations that take only a shape from their argument, and so give a constant."""


def rule(*names: str) -> Callable[[_AnyRule], _AnyRule]:
    def register(function: _AnyRule) -> _AnyRule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _as(value: Any, dtype: np.dtype[Any]) -> Node:
    return cast(value, dtype) if isinstance(value, Node) else literal(value, dtype)


def _arithmetic(op: str, out: Result, *operands: Any, **fixed: Any) -> Node:
    if out.dtype == BOOL:
        op = {"Mul": "And", "Add": "Or", "Min": "And", "Max": "Or"}.get(op, op)
    return elementwise(op, *(_as(operand, out.dtype) for operand in operands), **fixed)


def _axes(x: Node, dim: int | Sequence[int] | None) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return [axis % len(x.shape) for axis in dims] if x.shape else []


# Layout


@rule("_unsafe_view", "reshape", "squeeze", "unsqueeze", "detach", "alias", "clone", "_to_copy")
def _same_elements(out: Result, x: Node, *arguments: Any, **options: Any) -> Node:
    return x


@rule("view")
def _view(out: Result, x: Node, shape_or_dtype: Any) -> Node:
    if out.dtype != x.dtype:
        raise Unsupported
    return x


RULES["expand"] = lambda out, x, size, implicit=False: nodes.expand(x, out.shape)
RULES["copy"] = lambda out, x, values, non_blocking=False: nodes.expand(values, out.shape)
RULES["fill"] = lambda out, x, value: nodes.expand(_as(value, out.dtype), out.shape)
RULES["zero"] = lambda out, x: nodes.full(out.shape, 0, out.dtype)
RULES["t"] = lambda out, x: nodes.transpose(x, range(len(x.shape))[::-1])
RULES["permute"] = lambda out, x, dims: nodes.transpose(x, _axes(x, dims))


@rule("transpose")
def _transpose(out: Result, x: Node, first: int, second: int) -> Node:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return nodes.transpose(x, order)


@rule("slice")
def _slice(out: Result, x: Node, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Node:
    return nodes.narrow(x, dim % len(x.shape), *slice(start, end, step).indices(x.shape[dim]))


@rule("select")
def _select(out: Result, x: Node, dim: int, index: int) -> Node:
    return _slice(out, x, dim, index, index % x.shape[dim] + 1)


@rule("split", "split_with_sizes")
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
    lengths = (start, end - start, out.shape[dim] - end)
    before, middle, after = ((*out.shape[:dim], length, *out.shape[dim + 1 :]) for length in lengths)
    return nodes.concat([nodes.full(before, 0, x.dtype), reshape(x, middle), nodes.full(after, 0, x.dtype)], dim)


@rule("select_backward")
def _select_backward(out: Result, x: Node, sizes: Any, dim: int, index: int) -> Node:
    return _pad_with_zeros(out, x, sizes, dim, index, index % out.shape[dim] + 1, 1)


# Element by element

for _name, _op in {
    **{name: name.capitalize() for name in ("abs", "neg", "exp", "log", "sqrt", "reciprocal", "sign", "erf")},
    **{name: name.capitalize() for name in ("tanh", "sigmoid", "relu", "sin", "cos", "atan", "atanh")},
    **{name: name.capitalize() for name in ("floor", "ceil", "round", "mul")},
    "sgn": "Sign",
    "minimum": "Min",
    "maximum": "Max",
    "clamp_min": "Max",
    "clamp_max": "Min",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "logical_not": "Not",
}.items():
    RULES[_name] = partial(_arithmetic, _op)

RULES["add"] = lambda out, a, b, alpha=1: _arithmetic("Add", out, a, _scaled(out, b, alpha))
RULES["sub"] = lambda out, a, b, alpha=1: _arithmetic("Sub", out, a, _scaled(out, b, alpha))
RULES["rsub"] = lambda out, a, b, alpha=1: _arithmetic("Sub", out, b, _scaled(out, a, alpha))
RULES["rsqrt"] = lambda out, x: _arithmetic("Reciprocal", out, _arithmetic("Sqrt", out, x))
RULES["log1p"] = lambda out, x: _arithmetic("Log", out, _arithmetic("Add", out, x, 1))
RULES["expm1"] = lambda out, x: _arithmetic("Sub", out, _arithmetic("Exp", out, x), 1)
RULES["isnan"] = lambda out, x: elementwise("IsNaN", x, dtype=BOOL)


def _scaled(out: Result, x: Any, factor: float) -> Any:
    return x if factor == 1 else _arithmetic("Mul", out, x, factor)


def _bitwise(op: str, out: Result, *operands: Any) -> Node:
    return _arithmetic(op if out.dtype == BOOL else f"Bitwise{op}", out, *operands)


def _compare(op: str, out: Result, a: Node, b: Any) -> Node:
    types = [x.dtype if isinstance(x, Node) else x for x in (a, b)]
    floats = [x for x in types if isinstance(x, np.dtype) and x.kind == "f"]
    common = np.result_type(*floats) if floats else FLOAT if isinstance(b, float) else INT
    return elementwise(op, _as(a, common), _as(b, common), dtype=BOOL)


for _op in ("And", "Or", "Xor", "Not"):
    RULES[f"bitwise_{_op.lower()}"] = partial(_bitwise, _op)
for _name, _op in {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater"}.items():
    RULES[_name] = partial(_compare, _op)
RULES["ge"] = partial(_compare, "GreaterOrEqual")
RULES["ne"] = lambda out, a, b: elementwise("Not", _compare("Equal", out, a, b))


@rule("div")
def _divide(out: Result, a: Node, b: Any, rounding_mode: str | None = None) -> Node:
    if rounding_mode is not None:
        raise Unsupported
    return _arithmetic("Div", out, a, b)


@rule("pow")
def _power(out: Result, x: Any, exponent: Any) -> Node:
    if exponent == 1:
        return _as(x, out.dtype)
    return _arithmetic("Mul", out, x, x) if exponent == 2 else _arithmetic("Pow", out, x, exponent)


@rule("clamp")
def _clamp(out: Result, x: Node, min: Any = None, max: Any = None) -> Node:
    if isinstance(min, int | float) and isinstance(max, int | float):
        return _arithmetic("Clip", out, x, min, max)
    x = x if min is None else _arithmetic("Max", out, x, min)
    return x if max is None else _arithmetic("Min", out, x, max)


@rule("where")
def _where(out: Result, condition: Node, a: Any, b: Any) -> Node:
    dtype = INT if out.dtype == BOOL else out.dtype  # ONNX Runtime has no Where for booleans
    return elementwise("Where", condition, _as(a, dtype), _as(b, dtype), dtype=dtype)


RULES["masked_fill"] = lambda out, x, mask, value: _where(out, mask, value, x)


@rule("threshold_backward")
def _relu_backward(out: Result, gradient: Node, result: Node, threshold: float) -> Node:
    if threshold != 0 or out.dtype != FLOAT:
        raise Unsupported
    # clip(3e38·x, 0, 1) is the mask x > 0, from one vectorised kernel. Where, Sign and Cast are far slower.
    return elementwise("Mul", gradient, elementwise("HardSigmoid", result, alpha=3e38, beta=0.0))


# Reductions


def _reduction(op: str, out: Result, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    x = cast(x, INT if out.dtype == BOOL else out.dtype)
    return nodes.reduce(op, x, _axes(x, dim))


def _position(op: str, out: Result, x: Node, dim: int | None = None, keepdim: bool = False) -> Node:
    x, axis = (reshape(x, (x.size,)), 0) if dim is None else (x, dim % len(x.shape))
    return apply(op, [x], (*x.shape[:axis], 1, *x.shape[axis + 1 :]), INT, axis=axis, keepdims=1)


def _extreme(kind: str, out: Result, x: Node, dim: int | None = None, keepdim: bool = False) -> Any:
    value = _reduction(f"Reduce{kind}", out, x, dim)
    return value if dim is None else [value, _position(f"Arg{kind}", out, x, dim)]


for _name, _op in {"sum": "Sum", "prod": "Prod", "amax": "Max", "amin": "Min"}.items():
    RULES[_name] = partial(_reduction, f"Reduce{_op}")
for _op in ("Max", "Min"):
    RULES[_op.lower()], RULES[f"arg{_op.lower()}"] = partial(_extreme, _op), partial(_position, f"Arg{_op}")
RULES["any"] = lambda out, x, *rest: _reduction("ReduceMax", out, cast(x, BOOL), *rest)
RULES["all"] = lambda out, x, *rest: _reduction("ReduceMin", out, cast(x, BOOL), *rest)
RULES["_softmax"] = lambda out, x, dim, half_to_float: apply("Softmax", [x], x.shape, axis=dim)
RULES["_log_softmax"] = lambda out, x, dim, half_to_float: apply("LogSoftmax", [x], x.shape, axis=dim)
RULES["cumsum"] = lambda out, x, dim, dtype=None: apply("CumSum", [cast(x, out.dtype), literal(dim, INT)], x.shape)


@rule("mean")
def _mean(out: Result, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    if math.prod(out.shape) == 1:
        return _reduction("ReduceMean", out, x, dim)
    return _arithmetic("Div", out, _reduction("ReduceSum", out, x, dim), x.size // math.prod(out.shape))


@rule("var")
def _variance(out: Result, x: Node, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Node:
    centred = elementwise("Sub", x, _reduction("ReduceMean", out, x, dim))
    freedom = x.size // math.prod(out.shape) - (1 if correction is None else correction)
    return _arithmetic("Div", out, _reduction("ReduceSumSquare", out, centred, dim), freedom)


@rule("logsumexp")
def _logsumexp(out: Result, x: Node, dim: Any, keepdim: bool = False) -> Node:
    return _reduction("ReduceLogSumExp", out, x, dim)


# Products and indexing

RULES["mm"] = lambda out, a, b: nodes.matrix_product(a, b)
RULES["mv"] = lambda out, a, v: nodes.matrix_product(a, reshape(v, (v.size, 1)))
RULES["dot"] = lambda out, u, v: nodes.reduce("ReduceSum", elementwise("Mul", u, v), [0])
RULES["bmm"] = lambda out, a, b: apply("MatMul", [a, b], out.shape)
RULES["index_select"] = lambda out, x, dim, index: apply(
    "Gather", [x, reshape(index, (index.size,))], out.shape, axis=dim
)
RULES["embedding"] = lambda out, table, index, *options: apply("Gather", [table, index], out.shape, axis=0)
RULES["gather"] = lambda out, x, dim, index, sparse_grad=False: apply("GatherElements", [x, index], out.shape, axis=dim)


@rule("addmm")
def _addmm(out: Result, bias: Node, a: Node, b: Node, beta: float = 1, alpha: float = 1) -> Node:
    if beta != 1 or alpha != 1:
        raise Unsupported
    return nodes.matrix_product(a, b, bias)


@rule("scatter")
def _scatter(out: Result, x: Node, dim: int, index: Node, values: Any, reduce: str = "none") -> Node:
    values = _as(values, x.dtype)
    for axis, length in enumerate(index.shape if values.shape else ()):
        values = nodes.narrow(values, axis, 0, length)
    operands = [x, index, nodes.expand(values, index.shape)]
    return apply("ScatterElements", operands, out.shape, axis=dim, reduction=reduce.replace("multiply", "mul"))


RULES["scatter_add"] = partial(_scatter, reduce="add")


def _coordinates(indices: list[Node | None]) -> Node:
    """Integer indices of the leading axes, side by side along a new last axis."""
    given = [index for index in indices if index is not None and index.dtype.kind == "i"]
    if len(given) != len(indices):
        raise Unsupported
    shape = np.broadcast_shapes(*(index.shape for index in given))
    columns = [reshape(nodes.expand(cast(index, INT), shape), (*shape, 1)) for index in given]
    return nodes.concat(columns, len(shape))


RULES["index"] = lambda out, x, indices: apply("GatherND", [x, _coordinates(indices)], out.shape)


@rule("index_put", "_index_put_impl")
def _index_put(out: Result, x: Node, indices: Any, values: Node, accumulate: bool = False, *rest: Any) -> Node:
    where = _coordinates(indices)
    values = nodes.expand(cast(values, x.dtype), (*where.shape[:-1], *x.shape[len(indices) :]))
    return apply("ScatterND", [x, where, values], out.shape, reduction="add" if accumulate else "none")


@rule("convolution")
def _convolution(out: Result, x: Node, weight: Node, bias: Node | None, *layout: Any) -> Node:
    stride, padding, dilation, transposed, _, groups = layout
    if transposed or not len(stride) == len(padding) == len(dilation) == len(x.shape) - 2:
        raise Unsupported
    operands = [x, weight] if bias is None else [x, weight, bias]
    return apply("Conv", operands, out.shape, strides=stride, pads=padding * 2, dilations=dilation, group=groups)
