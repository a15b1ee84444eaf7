"""Kernels for matrices: the product, and the transposition that prepares its second factor."""

from typing import cast

from rlexp.engines.capture.nodes import Shape
from rlexp.engines.llvm_ir import TYPES, Axis, Function, Vector, constant
from rlexp.engines.native import llvm
from rlexp.engines.native.loops import evaluator
from rlexp.engines.native.values import Kernel, Value, View, views

BLOCK = 8  # the side of the squares in which a matrix is transposed
_BAND = 192  # rows, which make whole tiles of any height


def tile_shape(rows: int, columns: int) -> tuple[int, int]:
    """The sums of one tile fill three quarters of the registers. Its shape changes no bit of the result."""
    if columns <= 8:
        return 8, 8
    if "+avx512f" in llvm.processor()[1]:  # 32 registers of 16 numbers, where AVX2 has 16 of 8
        return (12, 16) if columns <= 16 else (12, 32) if columns <= 32 else (6, 64)
    return (1, 64) if rows == 1 else (3, 32) if rows <= 3 else (6, 16)


def write_product(f: Function, kernel: Kernel) -> None:
    """target = a·b + bias, where the rows of b are contiguous. A tile's sums stay in registers from first to last.

    The rows and the terms may each have several axes: a is (*rows, *terms) and b is (*terms, columns). Or b is
    (terms, panels, width), with a tile's columns in each panel.
    """
    target, a, b = (cast(View, view) for view in (kernel.target, *kernel.operands[:2]))
    bias, *finish = kernel.operands[2:]
    pointer = dict(zip(kernel.reads, f.arguments[1:], strict=True))
    start = [f.arguments[0], pointer[a], pointer[b], pointer[bias] if isinstance(bias, View) else f.arguments[0]]
    if kernel.kind == "product":
        start += [pointer[view] for formula in finish for view in views(formula)]
        _write_tiles(f, target, a, b, bias, start, *finish)
        return
    steps = [view.strides[0] * view.dtype.itemsize for view in (target, a, b, target)]
    first, left, right = (view._replace(shape=view.shape[1:], strides=view.strides[1:]) for view in (target, a, b))
    f.repeat(target.shape[0], start, steps, lambda at, _: _write_tiles(f, first, left, right, bias, at))


def _write_tiles(
    f: Function, target: View, a: View, b: View, bias: Value, start: list[str], finish: Value | None = None
) -> None:
    """`start` points to the target, a, b, the bias, and then each view in `finish`."""
    dtype, rank = target.dtype, len(target.shape) - 1
    bias_strides = bias.strides if isinstance(bias, View) else (0,) * (rank + 1)
    tile_rows, tile_columns = tile_shape(target.shape[0], target.shape[-1])
    others = [] if finish is None else views(finish)

    def axis(length: int, strides: Shape, of_target: int | None = None) -> Axis:  # those of the target, a, b and bias
        more = [0 if of_target is None else view.strides[of_target] * view.dtype.itemsize for view in others]
        return length, [*(stride * dtype.itemsize for stride in strides), *more]

    rows, *more_rows = (
        axis(target.shape[i], (target.strides[i], a.strides[i], 0, bias_strides[i]), i) for i in range(rank)
    )
    terms = [axis(length, (0, a.strides[rank + i], b.strides[i], 0)) for i, length in enumerate(a.shape[rank:])]
    in_panels = len(b.shape) == len(terms) + 2
    columns = axis(target.shape[-1], (1, 0, b.shape[0] if in_panels else 1, bias_strides[-1]), rank)
    # A product that adds to its target can stop and go on, so it takes one image at a time, which stays in the cache.
    passes = [terms.pop(0)] if bias == target and len(terms) > 1 else []

    def tile(pointers: list[str], height: int, width: int) -> None:
        lanes = 1 << (width - 1).bit_length()  # LLVM carries other lengths round a loop one number at a time

        def first(row: int) -> Vector:
            if not isinstance(bias, View):
                return constant(bias.number, lanes, TYPES[dtype])
            at = f.moved(pointers[3], row * bias_strides[0], dtype)
            return f.resized(f.load(at, width, bias_strides[-1], dtype), lanes)

        def add_term(at: list[str], sums: list[Vector]) -> list[Vector]:
            b_row = f.resized(f.load(at[2], width, 1, dtype), lanes)
            a_column = (f.load(f.moved(at[1], row * a.strides[0], dtype), lanes, 0, dtype) for row in range(height))
            return [f.intrinsic("fmuladd", x, b_row, total) for x, total in zip(a_column, sums, strict=True)]

        def finished(row: int, sums: Vector) -> Vector:
            def leaf(value: Value) -> Vector:
                if not isinstance(value, View):
                    return sums
                at = f.moved(pointers[4 + others.index(value)], row * value.strides[0], value.dtype)
                return f.load(at, width, value.strides[1], value.dtype)

            return sums if finish is None else evaluator(f, width, leaf)(finish)

        for row, total in enumerate(f.nest(terms, pointers, add_term, [first(row) for row in range(height)])):
            at = f.moved(pointers[0], row * target.strides[0], dtype)
            f.store(finished(row, f.resized(total, width)), at, 1, dtype)

    def strip(pointers: list[str], height: int) -> None:
        def across(pointers: list[str], _: list[Vector]) -> None:
            f.in_chunks(columns[0], tile_columns, pointers, columns[1], lambda at, width: tile(at, height, width))

        f.nest(more_rows, pointers, across)

    def band(pointers: list[str], height: int) -> None:
        def panel(pointers: list[str], width: int) -> None:
            f.in_chunks(height, tile_rows, pointers, rows[1], lambda at, height: tile(at, height, width))

        f.in_chunks(columns[0], tile_columns, pointers, columns[1], panel)

    if more_rows:
        f.nest(passes, start, lambda at, _: f.in_chunks(rows[0], tile_rows, at, rows[1], strip))
    else:  # Every panel reads all of a band of `a`. One of a tall matrix is short enough to stay in the cache.
        height = rows[0] if rows[0] <= 1024 else _BAND
        f.in_chunks(rows[0], height, start, rows[1], band)


def write_transpose(f: Function, kernel: Kernel) -> None:
    """In square blocks, each turned in three rounds of swaps between pairs of vectors."""
    target, source, dtype = kernel.target, cast(View, kernel.operands[0]), kernel.target.dtype

    def block(at: list[str], _: list[Vector]) -> None:
        lines = [f.load(f.moved(at[1], i * source.strides[2], dtype), BLOCK, 1, dtype) for i in range(BLOCK)]
        for gap in (4, 2, 1):
            low = [lane + (BLOCK - gap) * bool(lane & gap) for lane in range(BLOCK)]
            for i in (i for i in range(BLOCK) if not i & gap):
                pair = lines[i], lines[i + gap]
                lines[i], lines[i + gap] = f.shuffle(*pair, low), f.shuffle(*pair, [lane + gap for lane in low])
        for i, line in enumerate(lines):
            f.store(line, f.moved(at[0], i * target.strides[1], dtype), 1, dtype)

    def axis(number: int, step: int) -> Axis:
        return target.shape[number] // step, [step * view.strides[number] * dtype.itemsize for view in (target, source)]

    f.nest([axis(0, 1), axis(1, BLOCK), axis(2, BLOCK)], f.arguments, block)
