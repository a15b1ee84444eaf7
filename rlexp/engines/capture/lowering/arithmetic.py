"""Operations that work element by element."""

from functools import partial
from typing import Any

import numpy as np

from rlexp.engines.capture.lowering.rules import RULES, Result, Unsupported, arithmetic, as_node, rule
from rlexp.engines.capture.nodes import BOOL, FLOAT, INT, Node, elementwise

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
    RULES[_name] = partial(arithmetic, _op)

RULES["add"] = lambda out, a, b, alpha=1: arithmetic("Add", out, a, _scaled(out, b, alpha))
RULES["sub"] = lambda out, a, b, alpha=1: arithmetic("Sub", out, a, _scaled(out, b, alpha))
RULES["rsub"] = lambda out, a, b, alpha=1: arithmetic("Sub", out, b, _scaled(out, a, alpha))
RULES["rsqrt"] = lambda out, x: arithmetic("Reciprocal", out, arithmetic("Sqrt", out, x))
RULES["log1p"] = lambda out, x: arithmetic("Log", out, arithmetic("Add", out, x, 1))
RULES["expm1"] = lambda out, x: arithmetic("Sub", out, arithmetic("Exp", out, x), 1)
RULES["isnan"] = lambda out, x: elementwise("IsNaN", x, dtype=BOOL)


def _scaled(out: Result, x: Any, factor: float) -> Any:
    return x if factor == 1 else arithmetic("Mul", out, x, factor)


@rule("addcmul")
def _add_product(out: Result, x: Node, a: Any, b: Any, value: float = 1) -> Node:
    return arithmetic("Add", out, x, arithmetic("Mul", out, _scaled(out, a, value), b))


RULES["lerp"] = lambda out, start, end, weight: _add_product(out, start, arithmetic("Sub", out, end, start), weight)


def _bitwise(op: str, out: Result, *operands: Any) -> Node:
    return arithmetic(op if out.dtype == BOOL else f"Bitwise{op}", out, *operands)


def _compare(op: str, out: Result, a: Node, b: Any) -> Node:
    types = [x.dtype if isinstance(x, Node) else x for x in (a, b)]
    floats = [x for x in types if isinstance(x, np.dtype) and x.kind == "f"]
    common = np.result_type(*floats) if floats else FLOAT if isinstance(b, float) else INT
    return elementwise(op, as_node(a, common), as_node(b, common), dtype=BOOL)


for _op in ("And", "Or", "Xor", "Not"):
    RULES[f"bitwise_{_op.lower()}"] = partial(_bitwise, _op)
for _name, _op in {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater"}.items():
    RULES[_name] = partial(_compare, _op)
RULES["ge"] = partial(_compare, "GreaterOrEqual")
RULES["ne"] = lambda out, a, b: elementwise("Not", _compare("Equal", out, a, b))


@rule("div")
def _divide(out: Result, a: Node, b: Any, rounding_mode: str | None = None) -> Node:
    if rounding_mode == "floor" and out.dtype.kind == "i":  # ONNX's integer division rounds towards zero
        return arithmetic("Div", out, arithmetic("Sub", out, a, _remainder(out, a, b)), b)
    if rounding_mode == "trunc" and out.dtype.kind != "i":
        raise Unsupported
    quotient = arithmetic("Div", out, a, b)
    return elementwise("Floor", quotient) if rounding_mode == "floor" else quotient


RULES["floor_divide"] = partial(_divide, rounding_mode="floor")


@rule("remainder")
def _remainder(out: Result, a: Node, b: Any) -> Node:
    if out.dtype.kind == "i":
        return arithmetic("Mod", out, a, b)
    return arithmetic("Sub", out, a, arithmetic("Mul", out, _divide(out, a, b, "floor"), b))


@rule("pow")
def _power(out: Result, x: Any, exponent: Any) -> Node:
    if exponent == 1:
        return as_node(x, out.dtype)
    return arithmetic("Mul", out, x, x) if exponent == 2 else arithmetic("Pow", out, x, exponent)


@rule("clamp")
def _clamp(out: Result, x: Node, min: Any = None, max: Any = None) -> Node:
    if isinstance(min, int | float) and isinstance(max, int | float):
        return arithmetic("Clip", out, x, min, max)
    x = x if min is None else arithmetic("Max", out, x, min)
    return x if max is None else arithmetic("Min", out, x, max)


@rule("where")
def _where(out: Result, condition: Node, a: Any, b: Any) -> Node:
    dtype = INT if out.dtype == BOOL else out.dtype  # ONNX Runtime has no Where for booleans
    return elementwise("Where", condition, as_node(a, dtype), as_node(b, dtype), dtype=dtype)


RULES["masked_fill"] = lambda out, x, mask, value: _where(out, mask, value, x)


@rule("threshold_backward")
def _relu_backward(out: Result, gradient: Node, result: Node, threshold: float) -> Node:
    if threshold != 0 or out.dtype != FLOAT:
        raise Unsupported
    # clip(3e38·x, 0, 1) is the mask x > 0, from one vectorised kernel. Where, Sign and Cast are far slower.
    return elementwise("Mul", gradient, elementwise("HardSigmoid", result, alpha=3e38, beta=0.0))


# PyTorch can decompose these two and log-softmax's gradient itself, but takes half a second to import SymPy for it.
@rule("tanh_backward")
def _tanh_backward(out: Result, gradient: Node, y: Node) -> Node:
    return arithmetic("Mul", out, gradient, arithmetic("Sub", out, 1, arithmetic("Mul", out, y, y)))


@rule("sigmoid_backward")
def _sigmoid_backward(out: Result, gradient: Node, y: Node) -> Node:
    return arithmetic("Mul", out, gradient, arithmetic("Mul", out, y, arithmetic("Sub", out, 1, y)))
