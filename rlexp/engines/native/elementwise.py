"""ONNX's elementwise operations on vectors. exp, log and tanh are series, so the code calls no library."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlexp.engines.native.ir import TYPES, Function, Vector, constant
from rlexp.engines.native.values import DType

_LN2_HIGH = 0.693359375  # few bits, so that a whole number times it is exact
_LN2_LOW = -2.1219444005469057e-4  # ln 2 less that
_FORMATS: dict[str, tuple[str, np.finfo[Any], int]] = {
    "float": ("i32", np.finfo(np.float32), 7),
    "double": ("i64", np.finfo(np.float64), 13),
}
"""The integer of the same width, the limits, and how many terms of exp's series reach the last bit."""


def _polynomial(f: Function, x: Vector, coefficients: Sequence[float]) -> Vector:
    total = constant(coefficients[-1], x.lanes, x.element)
    for coefficient in reversed(coefficients[:-1]):
        total = f.intrinsic("fmuladd", total, x, coefficient)
    return total


def _at_most(f: Function, x: Vector, limit: Vector | float) -> Vector:
    return f.select(f.op("fcmp ogt", x, limit), limit, x)  # NaN stays NaN


def _at_least(f: Function, x: Vector, limit: Vector | float) -> Vector:
    return f.select(f.op("fcmp olt", x, limit), limit, x)


def _exp_parts(f: Function, x: Vector) -> tuple[Vector, Vector]:
    """2ᵏ and eʳ − 1, where x = k·ln 2 + r and k is whole."""
    integer, limits, terms = _FORMATS[x.element]
    # Adding this leaves no bits for a fraction, so it rounds, and the low bits are then k's biased exponent.
    rounder = 1.5 * 2.0**limits.nmant + limits.maxexp - 1
    rounded = f.intrinsic("fmuladd", x, 1 / math.log(2), rounder)
    k = f.op("fsub", rounded, rounder)
    r = f.intrinsic("fmuladd", k, -_LN2_LOW, f.intrinsic("fmuladd", k, -_LN2_HIGH, x))
    power = f.convert("bitcast", f.op("shl", f.convert("bitcast", rounded, integer), limits.nmant), x.element)
    return power, f.op("fmul", r, _polynomial(f, r, [1 / math.factorial(n + 1) for n in range(terms)]))


def _exp(f: Function, x: Vector) -> Vector:
    """It reaches 0 and infinity a little early, where k leaves the range of exponents."""
    edge = _FORMATS[x.element][1].maxexp * math.log(2)
    power, growth = _exp_parts(f, _at_least(f, _at_most(f, x, edge), math.log(2) - edge))
    return f.op("fmul", power, f.op("fadd", growth, 1))


def _tanh(f: Function, x: Vector) -> Vector:
    """m/(m + 2) with m = e²ˣ − 1, which keeps its precision near 0."""
    power, growth = _exp_parts(f, _at_most(f, f.op("fmul", f.intrinsic("fabs", x), 2), 40))
    m = f.intrinsic("fmuladd", power, growth, f.op("fsub", power, 1))
    return f.intrinsic("copysign", f.op("fdiv", m, f.op("fadd", m, 2)), x)


def _log(f: Function, x: Vector) -> Vector:
    """k·ln 2 + 2·atanh((m − 1)/(m + 1)), where x = 2ᵏ·m and m lies between √½ and √2."""
    integer, limits, terms = _FORMATS[x.element]
    denormal = f.op("fcmp olt", x, float(limits.smallest_normal))
    bits = f.convert("bitcast", f.select(denormal, f.op("fmul", x, 2.0**64), x), integer)
    lowest_m = np.array(0.5**0.5, limits.dtype).view(f"i{limits.bits // 8}").item()
    exponent = f.op("ashr", f.op("sub", bits, lowest_m), limits.nmant)
    m = f.convert("bitcast", f.op("sub", bits, f.op("shl", exponent, limits.nmant)), x.element)
    k = f.convert("sitofp", exponent, x.element)
    k = f.select(denormal, f.op("fsub", k, 64), k)
    s = f.op("fdiv", f.op("fsub", m, 1), f.op("fadd", m, 1))
    series = f.op("fmul", s, _polynomial(f, f.op("fmul", s, s), [2 / (2 * n + 1) for n in range(terms - 2)]))
    result = f.select(f.op("fcmp oeq", x, math.inf), math.inf, f.intrinsic("fmuladd", k, math.log(2), series))
    return f.select(f.op("fcmp ult", x, 0), math.nan, f.select(f.op("fcmp oeq", x, 0), -math.inf, result))


def _reciprocal(f: Function, x: Vector) -> Vector:
    return f.op("fdiv", constant(1, x.lanes, x.element), x)


def _instructions(**names: str) -> dict[str, Callable[..., Vector]]:
    return {op: lambda f, a, b, name=name: f.op(name, a, b) for op, name in names.items()}


def _intrinsics(**names: str) -> dict[str, Callable[..., Vector]]:
    return {op: lambda f, *operands, name=name: f.intrinsic(name, *operands) for op, name in names.items()}


def _comparisons(instruction: str, equal: str) -> dict[str, Callable[..., Vector]]:
    endings = {"Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}
    return _instructions(Equal=equal, **{op: instruction + ending for op, ending in endings.items()})


_ON_FLOATS: dict[str, Callable[..., Vector]] = {
    "Exp": _exp,
    "Log": _log,
    "Tanh": _tanh,
    "Reciprocal": _reciprocal,
    "Sigmoid": lambda f, x: _reciprocal(f, f.op("fadd", _exp(f, f.op("fmul", x, -1)), 1)),
    "Neg": lambda f, x: f.op("fmul", x, -1),
    "Relu": lambda f, x: _at_least(f, x, 0),
    "Sign": lambda f, x: f.select(f.op("fcmp ogt", x, 0), 1, f.select(f.op("fcmp olt", x, 0), -1, x)),
    "IsNaN": lambda f, x: f.op("fcmp uno", x, x),
    "Clip": lambda f, x, low, high: _at_most(f, _at_least(f, x, low), high),
}
_OPERATIONS: dict[str, dict[str, Callable[..., Vector]]] = {
    "f": {
        **_instructions(Add="fadd", Sub="fsub", Mul="fmul", Div="fdiv"),
        **_intrinsics(Abs="fabs", Sqrt="sqrt", Min="minimum", Max="maximum"),
        **_comparisons("fcmp o", "fcmp oeq"),
        **_ON_FLOATS,
    },
    "i": {
        **_instructions(Add="add", Sub="sub", Mul="mul"),
        **_intrinsics(Min="smin", Max="smax"),
        **_comparisons("icmp s", "icmp eq"),
    },
    "b": {**_instructions(And="and", Or="or", Xor="xor"), "Not": lambda f, x: f.op("xor", x, 1)},
    "u": {},
}
"""By the kind of the last operand's type."""


def supports(op: str, dtype: DType) -> bool:
    return op in ("Cast", "Where") or op in _OPERATIONS[dtype.kind]


def compute(f: Function, op: str, operands: Sequence[Vector], given: DType, wanted: DType) -> Vector:
    if op == "Where":
        return f.select(*operands)
    return _cast(f, operands[0], given, wanted) if op == "Cast" else _OPERATIONS[given.kind][op](f, *operands)


def _cast(f: Function, x: Vector, given: DType, wanted: DType) -> Vector:
    element, signed, wider = TYPES[wanted], given.kind == "i", wanted.itemsize > given.itemsize or given.kind == "b"
    if given == wanted:
        return x
    if wanted.kind == "b":
        return f.op("fcmp une" if given.kind == "f" else "icmp ne", x, 0)
    if wanted.kind == "f" and given.kind == "f":
        return f.convert("fpext" if wider else "fptrunc", x, element)
    if wanted.kind == "f":
        return f.convert("sitofp" if signed else "uitofp", x, element)
    if given.kind == "f":  # the plain instruction is undefined for NaN and for what does not fit
        result = Vector("", x.lanes, element)
        name = f"fpto{'s' if wanted.kind == 'i' else 'u'}i.sat.{result.suffix}.{x.suffix}"
        return result._replace(name=f.call(name, result.type, [str(x)]))
    return f.convert(("sext" if signed else "zext") if wider else "trunc", x, element)
