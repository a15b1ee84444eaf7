"""Matrix products, convolutions, and reading or writing by index."""

from functools import partial
from typing import Any

import numpy as np

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import RULES, Result, Unsupported, arithmetic, as_node, rule
from rlexp.engines.capture.nodes import BOOL, INT, Node, apply, cast, elementwise, reshape
from rlexp.engines.program import CaptureError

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
    values = as_node(values, x.dtype)
    for axis, length in enumerate(index.shape if values.shape else ()):
        values = nodes.narrow(values, axis, 0, length)
    operands = [x, index, nodes.expand(values, index.shape)]
    return apply("ScatterElements", operands, out.shape, axis=dim, reduction=reduce.replace("multiply", "mul"))


RULES["scatter_add"] = partial(_scatter, reduce="add")


def _coordinates(indices: list[Node | None]) -> Node:
    """Integer indices of the leading axes, side by side along a new last axis."""
    if any(index is not None and index.dtype == BOOL for index in indices):
        raise CaptureError("indexing by a mask depends on a tensor's value; use torch.where")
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
    if (fixed := _convolution_attributes(x, *layout)) is None:
        raise Unsupported
    return apply("Conv", [x, weight] if bias is None else [x, weight, bias], out.shape, **fixed)


def _convolution_attributes(x: Node, *layout: Any) -> dict[str, Any] | None:
    """None if it is transposed. One number may stand for every axis."""
    *by_axis, transposed, _, groups = layout
    stride, padding, dilation = (list(given) * ((len(x.shape) - 2) // len(given)) for given in by_axis)
    return None if transposed else {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}


@rule("convolution_backward")
def _convolution_backward(out: Result, gradient: Node, x: Node, weight: Node, _: Any, *layout: Any) -> list[Node]:
    """The first two operators are not ONNX's, and only machine code has them."""
    fixed = _convolution_attributes(x, *layout[:-1])  # the last says which gradients are wanted
    if fixed is None or fixed["group"] != 1 or fixed["dilations"] != [1, 1]:
        raise CaptureError("it trains a convolution that is transposed, grouped, dilated or not over two axes")
    by_channel = reshape(nodes.transpose(gradient, (0, 2, 3, 1)), (gradient.size // weight.shape[0], weight.shape[0]))
    return [
        apply("ConvImageGradient", [weight, gradient], x.shape, **fixed),
        apply("ConvFilterGradient", [x, gradient], weight.shape, **fixed),
        nodes.reduce("ReduceSum", by_channel, [0]),
    ]


@rule("index_add")
def _index_add(out: Result, x: Node, dim: int, index: Node, values: Node, alpha: float = 1) -> Node:
    along = tuple(index.size if axis == dim % len(x.shape) else 1 for axis in range(len(x.shape)))
    positions = nodes.expand(reshape(index, along), values.shape)
    return _scatter(out, x, dim, positions, arithmetic("Mul", out, values, alpha), "add")
