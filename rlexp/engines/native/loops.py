"""Kernels that go through a formula's elements, and store or reduce them."""

from functools import cache

from rlexp.engines.native.elementwise import compute
from rlexp.engines.native.ir import TYPES, Function, Vector, constant
from rlexp.engines.native.values import Kernel, Value, View, parts

_LANES = 16
_LANES_OF_A_SUM = 64  # joining a vector's lanes is slow, so it is done seldom
_ACROSS_LANES = {
    "f": {"Add": "fadd", "Max": "fmaximum", "Min": "fminimum"},
    "i": {"Add": "add", "Max": "smax", "Min": "smin"},
}


def write_loop(f: Function, kernel: Kernel) -> None:
    """The function's arguments point to the target, and then to each of `kernel.reads`."""
    views, (formula,), dtype = [kernel.target, *kernel.reads], kernel.operands, kernel.target.dtype
    *outer, (length, strides) = _axes(views)
    joins_lanes = kernel.kind != "map" and strides[0] == 0
    short = sum(1 for _ in parts(formula)) <= 3 and max(strides) <= 1
    lanes = _LANES_OF_A_SUM if joins_lanes and short else _LANES if max(strides) <= 1 else _LANES // 2

    def in_bytes(strides: list[int]) -> list[int]:
        return [stride * view.dtype.itemsize for stride, view in zip(strides, views, strict=True)]

    def chunk(pointers: list[str], lanes: int) -> None:
        @cache
        def evaluate(value: Value) -> Vector:
            if isinstance(value, View):
                number = views.index(value, 1)
                return f.load(pointers[number], lanes, strides[number], value.dtype)
            if value.op == "Literal":
                return constant(value.number, lanes, TYPES[value.dtype])
            return compute(f, value.op, [evaluate(x) for x in value.operands], value.operands[-1].dtype, value.dtype)

        x = evaluate(formula)
        if kernel.kind != "map":
            x = _joined(f, x, _ACROSS_LANES[dtype.kind][kernel.kind]) if joins_lanes else x
            x = compute(f, kernel.kind, [f.load(pointers[0], x.lanes, strides[0], dtype), x], dtype, dtype)
        f.store(x, pointers[0], strides[0], dtype)

    loops = [(count, in_bytes(steps)) for count, steps in outer]
    f.nest(loops, f.arguments, lambda at, _: f.in_chunks(length, lanes, at, in_bytes(strides), chunk))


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
    start, flags = ([f"{x.element} 0.0"], "reassoc") if how == "fadd" else ([], "")
    one = f.call(f"vector.reduce.{how}.{x.suffix}", x.element, [*start, str(x)], flags)
    return Vector(f.assign(f"insertelement <1 x {x.element}> poison, {x.element} {one}, i32 0"), 1, x.element)
