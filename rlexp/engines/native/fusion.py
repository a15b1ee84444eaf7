"""Letting a product finish its own result, such as with a ReLU, while the sums are still in registers."""

from collections import Counter
from collections.abc import Collection

from rlexp.engines.native.values import SUMS, Formula, Kernel, Value, View, parts, reshaped

# A product's code repeats its finish for each row of each kind of tile, so long formulas would compile slowly.
_SHORT_OPERATIONS = {"Literal", "Add", "Sub", "Mul", "Max", "Min", "Where", "Less", "LessOrEqual"}
_LONGEST_FINISH = 8


def fuse(kernels: list[Kernel], results: Collection[View]) -> list[Kernel]:
    """A loop takes over a product that nothing else reads. Each element is worked out as before, so no bit changes."""
    uses = Counter(view.buffer for kernel in kernels for view in (kernel.target, *kernel.reads))
    uses.update(view.buffer for view in results)
    products = {
        kernel.target.buffer: number
        for number, kernel in enumerate(kernels)
        if kernel.kind == "product" and len(kernel.target.shape) == 2 and uses[kernel.target.buffer] == 2
    }
    fused: list[Kernel | None] = list(kernels)
    for number, loop in enumerate(kernels):
        for earlier in (products[view.buffer] for view in loop.reads if view.buffer in products):
            if (both := _joined(kernels[earlier], loop)) is not None:
                fused[earlier], fused[number] = None, both
                break
    return [kernel for kernel in fused if kernel is not None]


def _joined(product: Kernel, loop: Kernel) -> Kernel | None:
    sums = product.target
    if loop.kind != "map" or len(loop.operands) > 1 or loop.target.dtype != sums.dtype or loop.target.size != sums.size:
        return None
    target, finish = (_in_shape_of(sums, value) for value in (loop.target, loop.operands[0]))
    if not (isinstance(target, View) and target.strides[1] == 1 and finish is not None):
        return None
    pieces = list(parts(finish))
    simple = all(p.strides[1] in (0, 1) if isinstance(p, View) else p.op in _SHORT_OPERATIONS for p in pieces)
    if not (simple and len(pieces) <= _LONGEST_FINISH and sums in pieces):
        return None
    return Kernel("product", target, (*product.operands, _with_sums(finish, sums)))


def _in_shape_of(view: View, value: Value) -> Value | None:
    return value if value.shape == view.shape else reshaped(value, view.shape)


def _with_sums(value: Value, sums: View) -> Value:
    if isinstance(value, View):
        return Formula(SUMS, (), sums.shape, sums.dtype) if value == sums else value
    return value._replace(operands=tuple(_with_sums(operand, sums) for operand in value.operands))
