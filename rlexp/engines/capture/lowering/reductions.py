"""Operations along an axis."""

import math
from functools import partial
from typing import Any

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import RULES, Result, arithmetic, axes, rule
from rlexp.engines.capture.nodes import BOOL, INT, Node, apply, cast, elementwise, literal, reshape


def _reduction(op: str, out: Result, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    x = cast(x, INT if out.dtype == BOOL else out.dtype)
    return nodes.reduce(op, x, axes(x, dim))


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
    return arithmetic("Div", out, _reduction("ReduceSum", out, x, dim), x.size // math.prod(out.shape))


@rule("var")
def _variance(out: Result, x: Node, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Node:
    centred = elementwise("Sub", x, _reduction("ReduceMean", out, x, dim))
    freedom = x.size // math.prod(out.shape) - (1 if correction is None else correction)
    return arithmetic("Div", out, _reduction("ReduceSumSquare", out, centred, dim), freedom)


@rule("_log_softmax_backward_data")
def _log_softmax_backward(out: Result, gradient: Node, log_p: Node, dim: int, input_dtype: Any) -> Node:
    total = _reduction("ReduceSum", out, gradient, dim)
    return arithmetic("Sub", out, gradient, arithmetic("Mul", out, arithmetic("Exp", out, log_p), total))


@rule("logsumexp")
def _logsumexp(out: Result, x: Node, dim: Any, keepdim: bool = False) -> Node:
    return _reduction("ReduceLogSumExp", out, x, dim)


@rule("topk")
def _top(out: Result, x: Node, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Node]:
    order = apply("TopK", [x, literal([k], INT)], out.shape, INT, axis=dim, largest=int(largest))
    return [apply("GatherElements", [x, order], out.shape, axis=dim), order]


@rule("sort")
def _sort(out: Result, x: Node, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Node]:
    return _top(out, x, x.shape[dim], dim, descending)


@rule("native_batch_norm")
def _frozen_batch_norm(out: Result, x: Node, *arguments: Any) -> list[Node]:
    weight, bias, mean, variance, _, _, eps = arguments
    weight, bias = weight or literal(np.ones(mean.shape), x.dtype), bias or literal(np.zeros(mean.shape), x.dtype)
    nothing = literal([], x.dtype)  # the batch's own statistics, which only training has
    return [apply("BatchNormalization", [x, weight, bias, mean, variance], x.shape, epsilon=eps), nothing, nothing]
