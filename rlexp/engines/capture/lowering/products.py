"""Matrix products and convolutions."""

from typing import Any

from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering.rules import RULES, Result, Unsupported, rule
from rlexp.engines.capture.nodes import Node, Shape, apply, elementwise, reshape

RULES["mm"] = lambda out, a, b: nodes.matrix_product(a, b)
RULES["mv"] = lambda out, a, v: nodes.matrix_product(a, reshape(v, (v.size, 1)))
RULES["dot"] = lambda out, u, v: nodes.total(elementwise("Mul", u, v), [0])
RULES["bmm"] = lambda out, a, b: apply("MatMul", [a, b], out.shape)


@rule("addmm")
def _addmm(out: Result, bias: Node, a: Node, b: Node, beta: float = 1, alpha: float = 1) -> Node:
    if beta != 1 or alpha != 1:
        raise Unsupported
    return nodes.matrix_product(a, b, bias)


def _as_image(shape: Shape) -> Shape:
    """A sequence is an image of one row."""
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape


def _attributes(x: Node, *layout: Any) -> dict[str, Any]:
    """One number may stand for every axis."""
    *by_axis, transposed, _, groups = layout
    if transposed:
        raise Unsupported
    stride, padding, dilation = (
        [plain] * (len(x.shape) == 3) + list(given) * ((len(x.shape) - 2) // len(given))
        for given, plain in zip(by_axis, (1, 0, 1), strict=True)
    )
    return {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}


@rule("convolution")
def _convolution(out: Result, x: Node, weight: Node, bias: Node | None, *layout: Any) -> Node:
    operands = [reshape(node, _as_image(node.shape)) for node in (x, weight)]
    return apply(
        "Conv", operands if bias is None else [*operands, bias], _as_image(out.shape), **_attributes(x, *layout)
    )


@rule("convolution_backward")
def _convolution_backward(out: Result, gradient: Node, x: Node, weight: Node, _: Any, *layout: Any) -> list[Node]:
    fixed = _attributes(x, *layout[:-1])  # the last says which gradients are wanted
    gradient, x, weight = (reshape(node, _as_image(node.shape)) for node in (gradient, x, weight))
    channels_last = nodes.transpose(gradient, (0, *range(2, len(x.shape)), 1))
    return [
        apply("ConvImageGradient", [weight, gradient], x.shape, **fixed),
        apply("ConvFilterGradient", [x, gradient], weight.shape, **fixed),
        nodes.total(reshape(channels_last, (gradient.size // weight.shape[0], weight.shape[0])), [0]),
    ]
