"""The operations that a graph is made of, each with how machine code does it and how ONNX spells it.

Everything else is built from these by `capture.lowering`, once for both. They give what PyTorch gives, infinities and
NaN included. Where ONNX Runtime's operator does not, the spelling is several of its operators.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from rlexp.engines import llvm_series
from rlexp.engines.capture.nodes import BOOL, INT, Node, apply, cast, elementwise, expand, literal, reshape
from rlexp.engines.llvm_ir import Function, Vector

Writer = Callable[..., Vector]
"""Given a `Function` and the operands."""


class Operation(NamedTuple):
    onnx: str | Callable[[Node], Node] | None
    """Its operator, or a function from the node to one made of ONNX's operators."""

    machine: Mapping[str, Writer] | None = None
    """By the kind of the operands' type. None if it is not elementwise: `native.schedule` then makes its kernels."""


def _instruction(**by_kind: str) -> dict[str, Writer]:
    return {kind: lambda f, a, b, name=name: f.op(name, a, b) for kind, name in by_kind.items()}


def _intrinsic(name: str, kind: str = "f") -> dict[str, Writer]:
    return {kind: lambda f, *operands: f.intrinsic(name, *operands)}


def _library(name: str) -> dict[str, Writer]:
    return {"f": lambda f, *operands: f.library(name, *operands)}


def _extreme(bounded: Writer, f: Function, a: Vector, b: Vector) -> Vector:
    result = bounded(f, a, b)  # one instruction, which keeps a NaN of `a` alone
    return result if b.is_finite_constant else f.select(f.op("fcmp uno", b, b), b, result)


def _whole_quotient(f: Function, a: Vector, b: Vector) -> Vector:
    """Towards zero. The processor would trap on 0, which the lowering reports, and on the lowest number over −1."""
    traps = f.op("icmp ule", f.op("add", b, 1), 1)
    return f.select(traps, f.op("mul", a, b), f.op("sdiv", a, f.select(traps, 1, b)))


def _logical_in_onnx(node: Node) -> Node:
    return node if node.dtype == BOOL else apply(f"Bitwise{node.op}", node.inputs, node.shape)


def _shift_in_onnx(node: Node) -> Node:
    x, bits = node.inputs
    assert bits.number is not None
    low = elementwise("BitwiseAnd", x, literal(2 ** int(bits.number) - 1, x.dtype))
    return elementwise("Div", elementwise("Sub", x, low), literal(2 ** int(bits.number), x.dtype))


def _expm1_in_onnx(node: Node) -> Node:
    """Near 0 it is tanh(x/2)·(eˣ + 1), which loses nothing there."""
    (x,), half, one = node.inputs, literal(0.5, node.dtype), literal(1, node.dtype)
    power, is_small = elementwise("Exp", x), elementwise("Less", elementwise("Abs", x), half, dtype=BOOL)
    near = elementwise("Mul", elementwise("Tanh", elementwise("Mul", x, half)), elementwise("Add", power, one))
    return elementwise("Where", is_small, near, elementwise("Sub", power, one), dtype=node.dtype)


def _where_in_onnx(node: Node) -> Node:
    condition, *choices = node.inputs
    wide = node.dtype if node.dtype.kind == "f" else INT
    return cast(apply("Where", [condition, *(cast(x, wide) for x in choices)], node.shape, wide), node.dtype)


def _extreme_in_onnx(node: Node) -> Node:
    """ONNX Runtime's reductions pass over NaN."""
    x, axes = node.inputs
    if x.dtype.kind != "f":
        return node
    has_nan = apply("ReduceMax", [cast(elementwise("IsNaN", x, dtype=BOOL), x.dtype), axes], node.shape, keepdims=1)
    return elementwise("Where", cast(has_nan, BOOL), literal(math.nan, x.dtype), node, dtype=x.dtype)


def _take_in_onnx(node: Node) -> Node:
    (x, index), axis = node.inputs, node.attributes["axis"]
    length, stride = x.shape[axis], math.prod(x.shape[axis + 1 :])
    if index.size == index.shape[axis]:
        return reshape(apply("Gather", [x, reshape(index, (index.size,))], node.shape, axis=axis), node.shape)
    starts = np.arange(x.size // (length * stride))[:, None] * length * stride + np.arange(stride)
    first = literal(starts.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :]), INT)
    positions = elementwise("Add", first, elementwise("Mul", index, literal(stride, INT)))
    return apply("Gather", [reshape(x, (x.size,)), positions], node.shape, axis=0)


def _put_in_onnx(node: Node) -> Node:
    (x, index, values), how = node.inputs, (node.attributes["how"] or "none").lower()
    operands = [x, expand(index, values.shape), values]
    return apply("ScatterElements", operands, node.shape, axis=node.attributes["axis"], reduction=how)


def _order_in_onnx(node: Node) -> Node:
    return apply("TopK", [node.inputs[0], literal(node.shape[-1:], INT)], node.shape, INT, axis=-1, largest=0)


OPERATIONS = {
    "Add": Operation("Add", _instruction(f="fadd", i="add")),
    "Sub": Operation("Sub", _instruction(f="fsub", i="sub")),
    "Mul": Operation("Mul", _instruction(f="fmul", i="mul")),
    "Div": Operation("Div", _instruction(f="fdiv") | {"i": _whole_quotient}),
    "Min": Operation("Min", _intrinsic("smin", "i") | {"f": partial(_extreme, llvm_series.at_most)}),
    "Max": Operation("Max", _intrinsic("smax", "i") | {"f": partial(_extreme, llvm_series.at_least)}),
    "Fmod": Operation(lambda node: apply("Mod", node.inputs, node.shape, fmod=1), _library("fmod")),
    "Abs": Operation("Abs", _intrinsic("fabs")),
    "Sqrt": Operation("Sqrt", _intrinsic("sqrt")),
    "Floor": Operation("Floor", _intrinsic("floor")),
    "Ceil": Operation("Ceil", _intrinsic("ceil")),
    "Round": Operation("Round", _intrinsic("rint")),
    "Exp": Operation("Exp", {"f": llvm_series.exp}),
    "Expm1": Operation(_expm1_in_onnx, {"f": llvm_series.expm1}),
    "Log": Operation("Log", {"f": llvm_series.log}),
    "Tanh": Operation("Tanh", {"f": llvm_series.tanh}),
    "Erf": Operation("Erf", {"f": llvm_series.erf}),
    **{op: Operation(op, {"f": partial(llvm_series.sine, op.lower())}) for op in ("Sin", "Cos")},
    **{op: Operation(op, _library(op.lower())) for op in ("Pow", "Tan", "Asin", "Acos", "Atan")},
    **{op: Operation(op, _library(op.lower())) for op in ("Sinh", "Cosh", "Asinh", "Acosh", "Atanh")},
    **{op: Operation(None, _library(op.lower())) for op in ("Atan2", "Erfc")},
    "Equal": Operation("Equal", _instruction(f="fcmp oeq", i="icmp eq")),
    "Less": Operation("Less", _instruction(f="fcmp olt", i="icmp slt")),
    "LessOrEqual": Operation("LessOrEqual", _instruction(f="fcmp ole", i="icmp sle")),
    **{op: Operation(_logical_in_onnx, _instruction(b=op.lower(), i=op.lower())) for op in ("And", "Or", "Xor")},
    "ShiftRight": Operation(_shift_in_onnx, _instruction(i="ashr")),  # by a constant
    "Where": Operation(_where_in_onnx, dict.fromkeys("fiub", Function.select)),
    **{op: Operation(op) for op in ("Source", "Constant", "Identity", "Cast")},
    **{op: Operation(op) for op in ("Reshape", "Expand", "Transpose", "Slice", "Concat")},
    "Reinterpret": Operation(None),
    **{op: Operation(op) for op in ("ReduceSum", "ReduceProd", "Gemm", "MatMul", "Conv")},
    **{op: Operation(_extreme_in_onnx) for op in ("ReduceMax", "ReduceMin")},
    **{op: Operation(None) for op in ("ConvFilterGradient", "ConvImageGradient")},
    "Take": Operation(_take_in_onnx),  # as NumPy's take_along_axis, with indices that are in range
    "Put": Operation(_put_in_onnx),  # its opposite, in order. `how` joins a value to what is there
    "Order": Operation(_order_in_onnx),  # a stable argsort of the last axis, which holds no NaN
}
