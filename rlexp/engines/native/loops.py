"""Kernels that go through a formula's elements, and store or reduce them."""

from collections.abc import Callable
from functools import cache

from rlexp.engines.llvm_ir import TYPES, Function, Vector, constant
from rlexp.engines.native.values import SUMS, DType, Kernel, Value, View, parts
from rlexp.engines.operations import OPERATIONS

_LANES = 16
_LANES_OF_A_SUM = 64  # joining a vector's lanes is slow, so it is done seldom
_ACROSS_LANES = {
    "f": {"Add": "fadd", "Mul": "fmul", "Max": "fmaximum", "Min": "fminimum"},
    "i": {"Add": "add", "Mul": "mul", "Max": "smax", "Min": "smin"},
}


def write_loop(f: Function, kernel: Kernel) -> None:
    """The function's arguments point to the target, and then to each of `kernel.reads`."""
    views, (formula, *scattered), dtype = [kernel.target, *kernel.reads], kernel.operands, kernel.target.dtype
    *outer, (length, strides) = _axes(views)

    def alike_in_all_lanes(value: Value) -> bool:
        return not any(strides[views.index(part, 1)] for part in parts(value) if isinstance(part, View))

    joins_lanes = kernel.kind != "map" and strides[0] == 0 and not scattered
    short = sum(1 for _ in parts(formula)) <= 3 and max(strides) <= 1
    lanes = _LANES_OF_A_SUM if joins_lanes and short else _LANES if max(strides) <= 1 else _LANES // 2
    if scattered and not (strides[0] and alike_in_all_lanes(scattered[0])):
        lanes = 1

    def in_bytes(strides: list[int]) -> list[int]:
        return [stride * view.dtype.itemsize for stride, view in zip(strides, views, strict=True)]

    def chunk(pointers: list[str], lanes: int) -> None:
        def load(view: Value, offsets: Value | None = None) -> Vector:
            number = views.index(view, 1)  # type: ignore[arg-type]
            pointer, apart = pointers[number], None if offsets is None else evaluate(offsets)
            if apart is not None and offsets is not None and alike_in_all_lanes(offsets):
                pointer, apart = f.moved(pointer, f.lane(apart, 0), view.dtype), None
            return f.load(pointer, lanes, strides[number], view.dtype, apart)

        def leaf(value: Value) -> Vector:
            return load(value) if isinstance(value, View) else load(*value.operands)

        evaluate = evaluator(f, lanes, leaf)
        x, place = evaluate(formula), pointers[0]
        if scattered:
            place = f.moved(place, f.lane(evaluate(scattered[0]), 0), dtype)
        if kernel.kind != "map":
            x = _joined(f, x, _ACROSS_LANES[dtype.kind][kernel.kind]) if joins_lanes else x
            x = _compute(f, kernel.kind, dtype, f.load(place, x.lanes, strides[0], dtype), x)
        f.store(x, place, strides[0], dtype)

    loops = [(count, in_bytes(steps)) for count, steps in outer]
    f.nest(loops, f.arguments, lambda at, _: f.in_chunks(length, lanes, at, in_bytes(strides), chunk))


def evaluator(f: Function, lanes: int, leaf: Callable[[Value], Vector]) -> Callable[[Value], Vector]:
    """Works each part of a formula out once. `leaf` gives a view, a `Take` or a product's sums."""

    @cache
    def evaluate(value: Value) -> Vector:
        if isinstance(value, View) or value.op in ("Take", SUMS):
            return leaf(value)
        if value.op == "Literal":
            return constant(value.number, lanes, TYPES[value.dtype])
        operands, given = [evaluate(x) for x in value.operands], value.operands[-1].dtype
        if value.op == "Cast":
            return f.cast(operands[0], given, value.dtype)
        return _compute(f, value.op, given, *operands)

    return evaluate


def _compute(f: Function, op: str, given: DType, *operands: Vector) -> Vector:
    return (OPERATIONS[op].machine or {})[given.kind](f, *operands)


def _axes(views: list[View]) -> list[tuple[int, list[int]]]:
    """Each loop's length and each view's stride in it. Axes along which every view runs on are merged."""
    axes: list[tuple[int, list[int]]] = []
    for axis, length in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if axes and axes[-1][1] == [stride * length for stride in strides] and length != 1:
            axes[-1] = axes[-1][0] * length, strides
        elif length != 1:
            axes.append((length, strides))
    # A few elements would fill little of a vector, so the lanes go along the longer axis before them.
    if len(axes) > 1 and axes[-1][0] <= 4 and axes[-2][0] >= _LANES:
        axes[-2:] = axes[-1], axes[-2]
    return axes or [(1, [1] * len(views))]


def _joined(f: Function, x: Vector, how: str) -> Vector:
    start = {"fadd": [f"{x.element} 0.0"], "fmul": [f"{x.element} 1.0"]}.get(how, [])
    one = f.call(f"llvm.vector.reduce.{how}.{x.suffix}", x.element, [*start, str(x)], "reassoc" if start else "")
    return f.with_lane(Vector("poison", 1, x.element), 0, one)
