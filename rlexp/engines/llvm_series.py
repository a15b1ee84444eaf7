"""The usual transcendental functions on vectors, as series. The C library's take one number at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlexp.engines.llvm_ir import Function, Vector, constant

_LN2_HIGH = 0.693359375  # few bits, so that a whole number times it is exact
_LN2_LOW = -2.1219444005469057e-4  # ln 2 less that
_PI_HIGH = round(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)  # the last term is what the double lacks of π
_LARGEST_ANGLE = 2.0**20  # whose count of half turns times _PI_HIGH is still exact
_FORMATS: dict[str, tuple[str, np.finfo[Any], int]] = {
    "float": ("i32", np.finfo(np.float32), 7),
    "double": ("i64", np.finfo(np.float64), 13),
}
"""The integer of the same width, the limits, and how many terms of exp's series reach the last bit."""
_ERF_IS_ONE = 3.92
_ERF_ABOVE = (1.12837915, 0.190407287, 0.0527488362, 0.00376565356, 0.000284883792, 2.05008403e-06)
_ERF_BELOW = (1.0, 0.502076805, 0.114109455, 0.0149692895, 0.00116254486, 3.80917374e-05)
"""erf(x)/x as a ratio of polynomials in x², fitted by reweighted least squares to a relative error of 2e-8."""


def at_most(f: Function, x: Vector, limit: Vector | float) -> Vector:
    return f.select(f.op("fcmp ogt", x, limit), limit, x)  # NaN stays NaN


def at_least(f: Function, x: Vector, limit: Vector | float) -> Vector:
    return f.select(f.op("fcmp olt", x, limit), limit, x)


def _polynomial(f: Function, x: Vector, coefficients: Sequence[float]) -> Vector:
    total = constant(coefficients[-1], x.lanes, x.element)
    for coefficient in reversed(coefficients[:-1]):
        total = f.intrinsic("fmuladd", total, x, coefficient)
    return total


def _rounder(element: str, shift: int) -> float:
    """Adding this leaves no bits for a fraction, so it rounds to k, and the low bits are the exponent of 2ᵏ⁺ˢʰⁱᶠᵗ."""
    limits = _FORMATS[element][1]
    return 1.5 * 2.0**limits.nmant + limits.maxexp - 1 + shift


def _exp_parts(f: Function, x: Vector, rounder: Vector | float) -> tuple[Vector, Vector]:
    """2ᵏ⁺ˢʰⁱᶠᵗ and eʳ − 1, where x = k·ln 2 + r and k is whole."""
    integer, limits, terms = _FORMATS[x.element]
    rounded = f.intrinsic("fmuladd", x, 1 / math.log(2), rounder)
    k = f.op("fsub", rounded, rounder)
    r = f.intrinsic("fmuladd", k, -_LN2_LOW, f.intrinsic("fmuladd", k, -_LN2_HIGH, x))
    power = f.convert("bitcast", f.op("shl", f.convert("bitcast", rounded, integer), limits.nmant), x.element)
    return power, f.op("fmul", r, _polynomial(f, r, [1 / math.factorial(n + 1) for n in range(terms)]))


def _overflowing(element: str) -> float:
    return (_FORMATS[element][1].maxexp + 0.25) * math.log(2)


def exp(f: Function, x: Vector) -> Vector:
    """2ᵏ is applied in two steps, since near overflow and among the denormal numbers it does not exist by itself."""
    limits, negative = _FORMATS[x.element][1], f.op("fcmp olt", x, 0)
    rounder = f.select(negative, _rounder(x.element, 64), constant(_rounder(x.element, -64), x.lanes, x.element))
    vanishing = (limits.minexp - limits.nmant - 2) * math.log(2)
    power, growth = _exp_parts(f, at_least(f, at_most(f, x, _overflowing(x.element)), vanishing), rounder)
    rest = f.select(negative, 2.0**-64, constant(2.0**64, x.lanes, x.element))
    return f.op("fmul", f.op("fmul", power, f.op("fadd", growth, 1)), rest)


def expm1(f: Function, x: Vector) -> Vector:
    half, growth = _exp_parts(f, at_least(f, at_most(f, x, _overflowing(x.element)), -40), _rounder(x.element, -1))
    return f.op("fmul", f.intrinsic("fmuladd", half, growth, f.op("fsub", half, 0.5)), 2)


def tanh(f: Function, x: Vector) -> Vector:
    """m/(m + 2) with m = e²ˣ − 1, which keeps its precision near 0."""
    power, growth = _exp_parts(f, at_most(f, f.op("fmul", f.intrinsic("fabs", x), 2), 40), _rounder(x.element, 0))
    m = f.intrinsic("fmuladd", power, growth, f.op("fsub", power, 1))
    return f.intrinsic("copysign", f.op("fdiv", m, f.op("fadd", m, 2)), x)


def log(f: Function, x: Vector) -> Vector:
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


def erf(f: Function, x: Vector) -> Vector:
    if x.element == "double":
        return f.library("erf", x)
    square = f.op("fmul", x, x)
    above = f.op("fmul", x, _polynomial(f, square, _ERF_ABOVE))
    inside = at_least(f, at_most(f, f.op("fdiv", above, _polynomial(f, square, _ERF_BELOW)), 1), -1)
    one = f.intrinsic("copysign", constant(1, x.lanes, x.element), x)
    return f.select(f.op("fcmp ogt", square, _ERF_IS_ONE**2), one, inside)


def sine(name: str, f: Function, x: Vector) -> Vector:
    """`sin` or `cos`, as ±sin r with r within a quarter turn of 0. Finding r needs double precision."""
    if x.element == "double":
        return f.library(name, x)
    phase, rounder, wide = 0.5 * (name == "cos"), 1.5 * 2.0**52, f.convert("fpext", x, "double")
    rounded = f.op("fadd", f.intrinsic("fmuladd", wide, 1 / math.pi, phase), rounder)
    half_turns = f.op("fsub", f.op("fsub", rounded, rounder), phase)
    r = f.intrinsic("fmuladd", half_turns, -_PI_LOW, f.intrinsic("fmuladd", half_turns, -_PI_HIGH, wide))
    r = f.convert("fptrunc", r, "float")
    r = f.select(f.convert("trunc", f.convert("bitcast", rounded, "i64"), "i1"), f.op("fmul", r, -1), r)
    near = f.op(
        "fmul", r, _polynomial(f, f.op("fmul", r, r), [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)])
    )
    far = f.op("fcmp ogt", f.intrinsic("fabs", x), _LARGEST_ANGLE)
    return f.seldom(far, lambda: f.library(name, x), near)
