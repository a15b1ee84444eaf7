"""From a graph's nodes to kernels. An elementwise node with one reader is worked out inside that reader's loop."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import cast

import numpy as np

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.nodes import BOOL, INT, Node, Shape
from rlexp.engines.llvm_ir import TYPES
from rlexp.engines.native import convolutions, values
from rlexp.engines.native.fusion import fuse
from rlexp.engines.native.packing import Packer
from rlexp.engines.native.values import (
    Buffer,
    Formula,
    Kernel,
    UnsupportedError,
    Value,
    View,
    broadcast,
    dense,
    literal,
)
from rlexp.engines.operations import OPERATIONS

_LONGEST_FORMULA = 40  # operations and views; more would spill out of the registers
_LARGE_FACTOR = 2**18  # elements; more than a core's own cache holds
_FEW_COLUMNS = 4
_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_LONGEST_SORT = 2048  # each element is compared with every other
_REDUCTIONS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min"}


class Schedule:
    def __init__(self, graph: Graph, memory: Mapping[Key, np.ndarray]) -> None:
        self.kernels: list[Kernel] = []
        self.sources = {key: Buffer(array.nbytes, array) for key, array in memory.items()}
        self._rows_times: Counter[View] = Counter()
        self._packer = Packer(self.kernels)
        self._padded_images: dict[tuple[Value, Shape], View] = {}
        readers = Counter(operand for node in graph.nodes for operand in set(node.inputs))
        readers.update(graph.results.values())
        known: dict[Node, Value] = {}
        for node in graph.nodes:
            try:
                value = self._value(node, [known[operand] for operand in node.inputs])
            except UnsupportedError as error:
                raise UnsupportedError(f"{error}{f' ({node.origin})' if node.origin else ''}") from None
            shared = readers[node] > 1 or sum(1 for _ in values.parts(value)) > _LONGEST_FORMULA
            known[node] = self._once(value) if shared else value
        self.results: dict[Key, View] = {}
        for key, node in graph.results.items():
            self.results[key] = self._own_buffer(known[node])
        self.kernels = fuse(self.kernels, self.results.values())

    def _own_buffer(self, value: Value) -> View:
        if isinstance(value, View) and value.buffer.memory is None and value.contiguous:
            whole = value.buffer.nbytes == value.size * value.dtype.itemsize
            if whole and all(value.buffer is not other.buffer for other in self.results.values()):
                return value
        return self._copy(value)

    def _copy(self, value: Value, target: View | None = None) -> View:
        target = target or dense(value.shape, value.dtype)
        self.kernels.append(Kernel("map", target, (value,)))
        return target

    def _stored(self, value: Value) -> View:
        return value if isinstance(value, View) else self._copy(value)

    def _once(self, value: Value) -> Value:
        """For a value that will be read several times."""
        if not (isinstance(value, Formula) and value.operands):
            return value
        if len(value.shape) == 4 and any(view.strides[1] == 1 < view.strides[3] for view in values.views(value)):
            return values.transposed(self._in_order(value, _CHANNELS_LAST), _CHANNELS_FIRST)  # as convolutions want it
        return self._copy(value)

    def _in_order(self, value: Value, order: list[int]) -> View:
        """Transposed, and contiguous."""
        value = values.transposed(value, order)
        if isinstance(value, View) and value.contiguous:
            return dense(value.shape, value.dtype, value.buffer, value.offset)
        return self._copy(value)

    def _spread(self, value: Value, shape: Shape) -> Value:
        return broadcast(self._once(value) if math.prod(value.shape) < math.prod(shape) else value, shape)

    def _reshape(self, value: Value, shape: Shape) -> Value:
        return values.reshaped(value, shape) or dense(shape, value.dtype, self._copy(value).buffer)

    def _apply(self, op: str, *operands: Value | float, dtype: values.DType | None = None) -> Formula:
        """Numbers take the type of the last operand that is not one."""
        given = [operand for operand in operands if isinstance(operand, View | Formula)]
        kind = given[-1].dtype
        if op not in ("Cast", "Take"):
            _require(op, kind)
        shape = np.broadcast_shapes(*(value.shape for value in given))
        spread = [
            self._spread(x, shape) if isinstance(x, View | Formula) else literal(x, shape, kind) for x in operands
        ]
        return Formula(op, tuple(spread), shape, kind if dtype is None else dtype)

    def _value(self, node: Node, operands: list[Value]) -> Value:
        fixed = node.attributes
        if node.dtype not in TYPES or not (node.size or node.op == "Constant"):  # the shape of a scalar is empty
            raise UnsupportedError(f"{node.dtype} of shape {node.shape}")
        match node.op:
            case "Source":
                return dense(node.shape, node.dtype, self.sources[fixed["key"]], fixed["offset"])
            case "Constant" if node.size == 1:
                return literal(fixed["value"].item(), node.shape, node.dtype)
            case "Constant":
                return dense(node.shape, node.dtype, Buffer(fixed["value"].nbytes, fixed["value"]))
            case "Identity":
                return operands[0]
            case "Reshape":
                return self._reshape(operands[0], node.shape)
            case "Reinterpret":
                return dense(node.shape, node.dtype, self._copy(operands[0]).buffer)
            case "Expand":
                return self._spread(operands[0], node.shape)
            case "Transpose":
                return values.transposed(operands[0], fixed["perm"])
            case "Slice":
                start, _, axis, step = (bound.attributes["value"].item() for bound in node.inputs[1:])
                return values.sliced(operands[0], axis, start, node.shape[axis], step)
            case "Concat":
                return self._concat(operands, fixed["axis"], dense(node.shape, node.dtype))
            case "Gemm" if _sums_columns(node):  # in a loop, so that what it sums need not be stored
                return self._reduce("Add", operands[1], node.shape)
            case "Gemm":
                flips = zip(operands, (fixed["transA"], fixed["transB"]), strict=False)
                a, b = (values.transposed(self._stored(x), [1, 0] if flip else [0, 1]) for x, flip in flips)
                return self._product(cast(View, a), cast(View, b), operands[2] if len(operands) > 2 else None)
            case "Conv" | "ConvFilterGradient" | "ConvImageGradient":
                return self._convolution(node, operands)
            case "MatMul":
                return self._products(*operands)
            case "Take":
                x = self._stored(operands[0])
                offsets = self._offsets(operands[1], x, fixed["axis"])
                return self._apply("Take", values.indexable(x, fixed["axis"]), offsets, dtype=x.dtype)
            case "Put":
                return self._put(self._copy(operands[0]), fixed["axis"], operands[1], operands[2], fixed["how"])
            case "Order":
                return self._order(self._stored(operands[0]))
            case op if op in _REDUCTIONS:
                return self._reduce(_REDUCTIONS[op], operands[0], node.shape)
        return self._apply(node.op, *operands, dtype=node.dtype)

    def _concat(self, pieces: list[Value], axis: int, target: View) -> View:
        start = 0
        for piece in pieces:
            self._copy(piece, cast(View, values.sliced(target, axis, start, piece.shape[axis])))
            start += piece.shape[axis]
        return target

    def _reduce(self, op: str, value: Value, shape: Shape) -> View:
        """`shape` has 1 on the axes that go."""
        _require(op, value.dtype)
        target = dense(shape, value.dtype)
        limits = np.iinfo(value.dtype) if value.dtype.kind == "i" else None
        lowest, highest = (-math.inf, math.inf) if limits is None else (limits.min, limits.max)
        self._copy(literal({"Add": 0, "Mul": 1, "Max": lowest, "Min": highest}[op], shape, value.dtype), target)
        self.kernels.append(Kernel(op, cast(View, broadcast(target, value.shape)), (value,)))
        return target

    def _offsets(self, index: Value, view: View, axis: int) -> Value:
        return index if view.strides[axis] == 1 else self._apply("Mul", index, view.strides[axis])

    def _put(self, target: View, axis: int, index: Value, new: Value, how: str | None) -> View:
        if how is not None:
            _require(how, target.dtype)
        operands = new, self._spread(self._offsets(index, target, axis), new.shape)
        self.kernels.append(
            Kernel(how or "map", cast(View, broadcast(values.indexable(target, axis), new.shape)), operands)
        )
        return target

    def _order(self, x: View) -> View:
        """Each element's rank is how many come before it, which vectors count faster than branches could sort."""
        *rows, n = x.shape
        if n > _LONGEST_SORT:
            raise UnsupportedError(f"sorting more than {_LONGEST_SORT:,} numbers")
        counting = dense((n,), INT, Buffer(8 * n, np.arange(n, dtype=INT)))
        others, own = self._reshape(x, (*rows, n, 1)), self._reshape(x, (*rows, 1, n))
        earlier = self._apply("Less", self._reshape(counting, (n, 1)), counting, dtype=BOOL)
        comparisons = (self._apply(op, others, own, dtype=BOOL) for op in ("LessOrEqual", "Less"))
        before = self._apply("Cast", self._apply("Where", earlier, *comparisons), dtype=INT)
        ranks = self._reshape(self._reduce("Add", before, own.shape), x.shape)
        return self._put(self._copy(literal(0, x.shape, INT)), len(rows), ranks, broadcast(counting, x.shape), None)

    def _convolution(self, node: Node, operands: list[Value]) -> Value:
        fixed, kernels = node.attributes, self.kernels
        if len(node.shape) != 4 or node.dtype.kind != "f" or fixed["group"] != 1 or set(fixed["dilations"]) != {1}:
            raise UnsupportedError("a convolution that is grouped, dilated or over three axes")
        if node.op == "Conv" and node.inputs[1].size > _LARGE_FACTOR:  # every tile reads them all
            raise UnsupportedError(f"a convolution with more than {_LARGE_FACTOR:,} weights")
        steps, pads = fixed["strides"], fixed["pads"][:2]
        if node.op == "ConvImageGradient":
            filters, gradient = self._in_order(operands[0], [2, 0, 3, 1]), self._in_order(operands[1], _CHANNELS_LAST)
            padded = convolutions.padded_shape(tuple(node.shape[axis] for axis in _CHANNELS_LAST), pads)
            total = convolutions.image_gradient(kernels, filters, gradient, padded, steps)
            return values.transposed(convolutions.inside(total, pads), _CHANNELS_FIRST)
        images = self._padded(operands[0], tuple(pads))
        if node.op == "ConvFilterGradient":
            gradient = self._in_order(operands[1], _CHANNELS_LAST)
            return convolutions.filter_gradient(kernels, images, gradient, node.shape[2:], steps)
        filters = self._in_order(operands[1], [2, 3, 1, 0])
        bias = self._stored(operands[2]) if len(operands) > 2 else literal(0, (), node.dtype)
        result = convolutions.convolve(kernels, images, filters, bias, node.shape[2:], steps)
        return values.transposed(result, _CHANNELS_FIRST)

    def _padded(self, images: Value, pads: Shape) -> View:
        """Channels last. A convolution and its filters' gradient share the copy."""
        if (images, pads) not in self._padded_images:
            if any(pads):
                turned = values.transposed(images, _CHANNELS_LAST)
                padded = self._copy(literal(0, convolutions.padded_shape(turned.shape, pads), images.dtype))
                self._copy(turned, convolutions.inside(padded, pads))
            else:
                padded = self._in_order(images, _CHANNELS_LAST)
            self._padded_images[images, pads] = padded
        return self._padded_images[images, pads]

    def _products(self, a: Value, b: Value) -> Value:
        (count, m, k), n = a.shape, b.shape[-1]
        if min(m, k, n) <= 2 or a.dtype.kind != "f":  # too thin for tiles
            return self._sum_of_products(a, b)
        target, rows = dense((count, m, n), a.dtype), self._stored(b)
        rows = rows if rows.strides[2] == 1 else self._copy(rows)
        self.kernels.append(Kernel("products", target, (self._stored(a), rows, literal(0, target.shape, a.dtype))))
        return target

    def _sum_of_products(self, a: Value, b: Value) -> Value:
        """(…, M, K) by (…, K, N) with no kernel of its own. The contiguous axis of `b` is the innermost loop."""
        (*batch, m, k), n, b = a.shape, b.shape[-1], self._stored(b)
        if b.strides[-2] == 1:
            b = values.transposed(b, [*range(len(batch)), len(batch) + 1, len(batch)])
            left, right, kept = (m, 1, k), (1, n, k), (m, n, 1)
        else:
            left, right, kept = (m, k, 1), (1, k, n), (m, 1, n)
        terms = self._apply("Mul", self._reshape(a, (*batch, *left)), self._reshape(b, (*batch, *right)))
        return self._reshape(self._reduce("Add", terms, (*batch, *kept)), (*batch, m, n))

    def _product(self, a: View, b: View, bias: Value | None) -> Value:
        shape = a.shape[0], b.shape[1]
        # A few rows would not pay for rearranging `b`, unless it is small and keeps coming back, as in a memory.
        self._rows_times[b] += shape[0]
        recurs = self._rows_times[b] > 8 and math.prod(b.shape) <= _LARGE_FACTOR // 4
        few_rows = b.strides[1] != 1 and shape[1] > 1 and shape[0] <= 2 and not recurs
        few_columns = shape[1] <= _FEW_COLUMNS  # which would leave most of a tile's lanes idle
        if a.dtype.kind != "f" or few_rows or (few_columns and a.strides[1] == b.strides[0] == 1 and a.shape[1] >= 32):
            total = self._sum_of_products(a, b)
            return total if bias is None else self._apply("Add", total, bias)
        start = literal(0, shape, a.dtype) if bias is None else broadcast(self._once(bias), shape)
        large = b.strides[1] != 1 and math.prod(b.shape) >= _LARGE_FACTOR and 4 * shape[0] <= shape[1]
        if large or (few_columns and a.strides[0] == 1 and shape[0] >= 32):
            # (bᵀ·aᵀ)ᵀ has the same sums. It rearranges the small factor instead of the large one, or has long rows.
            a_turned, b_turned, start = (values.transposed(x, [1, 0]) for x in (a, b, start))
            return self._copy(
                values.transposed(self._packer.multiply(cast(View, b_turned), cast(View, a_turned), start), [1, 0])
            )
        return self._packer.multiply(a, b, start)


def _sums_columns(product: Node) -> bool:
    """Whether it is a row of ones times a matrix whose rows fill a vector."""
    a, _, *bias = product.inputs
    plain = not (bias or product.attributes["transA"] or product.attributes["transB"])
    return (
        plain
        and a.op == "Constant"
        and a.shape[0] == 1
        and product.shape[1] >= 16
        and (a.attributes["value"] == 1).all()
    )


def _require(op: str, dtype: values.DType) -> None:
    if dtype.kind not in (OPERATIONS[op].machine or ()):
        raise UnsupportedError(f"{op} on {dtype}")
