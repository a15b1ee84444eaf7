"""Operations that work element by element."""

import math
from functools import partial, reduce
from typing import Any

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import (
    RULES,
    Result,
    Unsupported,
    arithmetic,
    as_node,
    compare,
    is_nan,
    negated,
    rule,
    where,
)
from rlexp.engines.capture.nodes import BOOL, Node, elementwise

_LARGEST_MULTIPLIED_POWER = 8

for _name, _op in {
    **{name: name.capitalize() for name in ("mul", "exp", "expm1", "log", "sqrt", "erf", "erfc", "atan2")},
    **{name: name.capitalize() for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: name.capitalize() for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{f"{kind}_{op.lower()}": op for kind in ("logical", "bitwise") for op in ("And", "Or", "Xor")},
    "minimum": "Min",
    "maximum": "Max",
    "clamp_min": "Max",
    "clamp_max": "Min",
}.items():
    RULES[_name] = partial(arithmetic, _op)

RULES["add"] = lambda out, a, b, alpha=1: arithmetic("Add", out, a, _scaled(out, b, alpha))
RULES["sub"] = lambda out, a, b, alpha=1: arithmetic("Sub", out, a, _scaled(out, b, alpha))
RULES["rsub"] = lambda out, a, b, alpha=1: arithmetic("Sub", out, b, _scaled(out, a, alpha))
RULES["neg"] = lambda out, x: _scaled(out, x, -1)
RULES["relu"] = lambda out, x: arithmetic("Max", out, x, 0)
RULES["reciprocal"] = lambda out, x: arithmetic("Div", out, 1, x)
RULES["rsqrt"] = lambda out, x: arithmetic("Div", out, 1, arithmetic("Sqrt", out, x))
RULES["logical_not"] = lambda out, x: negated(nodes.cast(x, BOOL))
RULES["bitwise_not"] = lambda out, x: arithmetic("Xor", out, x, -1)
RULES["isnan"] = lambda out, x: is_nan(x)
RULES["eq"] = lambda out, a, b: compare("Equal", a, b)
RULES["ne"] = lambda out, a, b: negated(compare("Equal", a, b))
RULES["lt"] = lambda out, a, b: compare("Less", a, b)
RULES["le"] = lambda out, a, b: compare("LessOrEqual", a, b)
RULES["gt"] = lambda out, a, b: compare("Less", b, a)
RULES["ge"] = lambda out, a, b: compare("LessOrEqual", b, a)
RULES["where"] = lambda out, condition, a, b: where(nodes.cast(condition, BOOL), a, b, out.dtype)
RULES["masked_fill"] = lambda out, x, mask, value: where(mask, value, x, out.dtype)
RULES["threshold_backward"] = lambda out, g, x, limit: where(compare("LessOrEqual", x, limit), 0, g, out.dtype)
RULES["_assert_async"] = lambda out, x, message="an assertion failed": out.forbid(compare("Equal", x, 0), message)


def _scaled(out: Result, x: Any, factor: float) -> Any:
    return x if factor == 1 else arithmetic("Mul", out, x, factor)


def _rounded(op: str, out: Result, x: Node, decimals: int = 0) -> Node:
    if decimals:
        raise Unsupported
    return elementwise(op, x) if x.dtype.kind == "f" else x


for _op in ("Floor", "Ceil", "Round"):
    RULES[_op.lower()] = partial(_rounded, _op)


@rule("trunc")
def _trunc(out: Result, x: Node) -> Node:
    return where(compare("Less", x, 0), _rounded("Ceil", out, x), _rounded("Floor", out, x), x.dtype)


@rule("abs")
def _abs(out: Result, x: Node) -> Node:
    if x.dtype.kind == "f":
        return elementwise("Abs", x)
    return arithmetic("Max", out, x, _scaled(out, x, -1)) if x.dtype.kind == "i" else x


@rule("sign", "sgn")
def _sign(out: Result, x: Node) -> Node:
    return where(compare("Less", 0, x), 1, where(compare("Less", x, 0), -1, 0, out.dtype), out.dtype)


@rule("sigmoid")
def _sigmoid(out: Result, x: Node) -> Node:
    return arithmetic("Div", out, 1, arithmetic("Add", out, arithmetic("Exp", out, _scaled(out, x, -1)), 1))


@rule("log1p")
def _log1p(out: Result, x: Node) -> Node:
    """log u · x/(u − 1) with u = 1 + x, where the second factor makes up for how u was rounded."""
    u = arithmetic("Add", out, x, 1)
    log, amends = arithmetic("Log", out, u), arithmetic("Div", out, x, arithmetic("Sub", out, u, 1))
    as_it_is = elementwise("Or", compare("Equal", u, 1), compare("Equal", u, math.inf))
    return where(as_it_is, x, arithmetic("Mul", out, log, amends), out.dtype)


@rule("addcmul")
def _add_product(out: Result, x: Node, a: Any, b: Any, value: float = 1) -> Node:
    return arithmetic("Add", out, x, arithmetic("Mul", out, _scaled(out, a, value), b))


@rule("lerp")
def _lerp(out: Result, start: Node, end: Node, weight: Any) -> Node:
    """From the nearer end, so that both ends are exact."""
    gap = arithmetic("Sub", out, end, start)
    near, far = _add_product(out, start, gap, weight), _add_product(out, end, gap, arithmetic("Sub", out, weight, 1))
    if not isinstance(weight, Node):
        return near if abs(weight) < 0.5 else far
    return where(compare("Less", _abs(out, weight), 0.5), near, far, out.dtype)


def _shift(op: str, out: Result, x: Any, bits: Any) -> Node:
    bits = bits.number if isinstance(bits, Node) else bits
    if bits is None or not 0 <= bits < 8 * out.dtype.itemsize - 1:
        raise Unsupported
    return nodes.expand(arithmetic(op, out, x, bits if op == "ShiftRight" else 2**bits), out.shape)


for _op, _side, _operator in (("Mul", "left", "__lshift__"), ("ShiftRight", "right", "__rshift__")):
    RULES[f"bitwise_{_side}_shift"] = RULES[_operator] = partial(_shift, _op)


def _quotient(out: Result, a: Any, b: Any) -> Node:
    """Of whole numbers it is rounded towards zero."""
    if out.dtype.kind != "f" and not (b := as_node(b, out.dtype)).number:
        out.forbid(zero := compare("Equal", b, 0), "an integer is divided by zero")
        b = where(zero, 1, b, out.dtype)
    return arithmetic("Div", out, a, b)


@rule("fmod")
def _fmod(out: Result, a: Any, b: Any) -> Node:
    if out.dtype.kind == "f":
        return arithmetic("Fmod", out, a, b)
    return arithmetic("Sub", out, a, arithmetic("Mul", out, _quotient(out, a, b), b))


def _overshot(out: Result, rest: Node, b: Any) -> Node:
    """Whether rounding towards zero went up."""
    signs_differ = elementwise("Xor", compare("Less", rest, 0), compare("Less", as_node(b, out.dtype), 0))
    return elementwise("And", negated(compare("Equal", rest, 0)), signs_differ)


@rule("remainder")
def _remainder(out: Result, a: Any, b: Any) -> Node:
    rest = _fmod(out, a, b)
    return where(_overshot(out, rest, b), arithmetic("Add", out, rest, b), rest, out.dtype)


@rule("floor_divide")
def _floor_divide(out: Result, a: Any, b: Any) -> Node:
    """Through the exact remainder: 1 / 0.1 rounds up to 10, and 1 // 0.1 is 9."""
    rest = _fmod(out, a, b)
    near = arithmetic("Sub", out, _quotient(out, arithmetic("Sub", out, a, rest), b), _overshot(out, rest, b))
    if out.dtype.kind != "f":
        return near
    below = elementwise("Floor", near)
    whole = arithmetic("Add", out, below, compare("Less", 0.5, elementwise("Sub", near, below)))
    return where(compare("Equal", as_node(b, out.dtype), 0), arithmetic("Div", out, a, b), whole, out.dtype)


@rule("div")
def _divide(out: Result, a: Node, b: Any, rounding_mode: str | None = None) -> Node:
    if rounding_mode == "floor":
        return _floor_divide(out, a, b)
    return _trunc(out, _quotient(out, a, b)) if rounding_mode else _quotient(out, a, b)


@rule("pow")
def _power(out: Result, x: Any, exponent: Any) -> Node:
    x = as_node(x, out.dtype)
    if not isinstance(exponent, Node) and abs(exponent) in (0.5, *range(_LARGEST_MULTIPLIED_POWER + 1)):
        power = reduce(partial(arithmetic, "Mul", out), [x] * int(abs(exponent)), nodes.full(x.shape, 1, out.dtype))
        power = arithmetic("Sqrt", out, x) if abs(exponent) == 0.5 else power
        return power if exponent >= 0 else arithmetic("Div", out, 1, power)
    if out.dtype.kind != "f":
        raise Unsupported
    return arithmetic("Pow", out, x, exponent)


@rule("clamp")
def _clamp(out: Result, x: Node, min: Any = None, max: Any = None) -> Node:
    x = x if min is None else arithmetic("Max", out, x, min)
    return x if max is None else arithmetic("Min", out, x, max)
