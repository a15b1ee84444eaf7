"""Cutting large kernels into pieces for several threads, and finding which pieces must wait for which."""

import math
from typing import cast

import numpy as np

from rlexp.engines.native.values import Kernel, View, sliced

_LEAST_ELEMENTS = 8_000  # in a piece; a smaller one would spend its time fetching another core's data
_TERMS_PER_ELEMENT = 32  # this many multiply-adds in a product take as long as one element of a loop
_GRAIN = 16  # rows; `loops` would order the sums of a thinner band differently


def split_all(kernels: list[Kernel], threads: int) -> list[list[Kernel]]:
    """Each kernel's pieces. None is cut if passing the many small ones among threads would lose what the large gain."""
    cut = [_split(kernel, threads) for kernel in kernels]
    gain = sum(_cost(kernel) * (1 - 1 / len(bands)) for kernel, bands in zip(kernels, cut, strict=True))
    return cut if gain > len(kernels) * (_LEAST_ELEMENTS // 5) else [[kernel] for kernel in kernels]


def _cost(kernel: Kernel) -> int:
    *rows, columns = kernel.target.shape or (1,)
    if not kernel.kind.startswith("product"):
        return math.prod(rows) * columns
    terms = math.prod(kernel.operands[0].shape[len(rows) :])
    return math.prod(rows) * max(columns, 8) * (1 + terms // _TERMS_PER_ELEMENT)  # idle lanes take time too


def _split(kernel: Kernel, threads: int) -> list[Kernel]:
    """Bands of the target's rows. Each element is worked out as it is in the whole, so no bit changes."""
    shape = kernel.target.shape
    axis = next((axis for axis, length in enumerate(shape) if length > 1), None)
    if axis is None or kernel.target.strides[axis] == 0 or (kernel.kind.startswith("product") and axis != 0):
        return [kernel]
    grain = 1 if kernel.kind == "transpose" and axis == 0 else _GRAIN  # a stack is cut between its matrices
    grains = shape[axis] // grain
    count = min(threads, grains, _cost(kernel) // _LEAST_ELEMENTS)
    if count < 2:
        return [kernel]
    starts = [(grains * number + count // 2) // count * grain for number in range(count)]
    return [_band(kernel, axis, start, end) for start, end in zip(starts, [*starts[1:], shape[axis]], strict=True)]


def _band(kernel: Kernel, axis: int, start: int, end: int) -> Kernel:
    target, *operands = (sliced(value, axis, start, end - start) for value in (kernel.target, *kernel.operands))
    if kernel.kind == "product":
        operands[1] = kernel.operands[1]  # every row needs all of the second factor
    return Kernel(kernel.kind, cast(View, target), tuple(operands))


def prerequisites(kernels: list[Kernel]) -> np.ndarray:
    """For each kernel, how many of the first ones must have finished before it starts.

    It goes by addresses, because temporaries share memory and new state is written over the old.
    """
    spans = [(n, view is k.target, *_span(view)) for n, k in enumerate(kernels) for view in (k.target, *k.reads)]
    owner, written, low, high = np.array(spans, np.int64).reshape(-1, 4).T
    counts = np.zeros(len(kernels), np.int64)
    for number, writes, start, end in spans:
        clashes = (owner < number) & (low < end) & (start < high) & (writes | (written == 1))
        counts[number] = max(counts[number], owner[clashes].max(initial=-1) + 1)
    return counts


def _span(view: View) -> tuple[int, int]:
    """From its lowest address to just past its highest."""
    reaches = [(length - 1) * stride for length, stride in zip(view.shape, view.strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + view.reach
    return view.address + below * view.dtype.itemsize, view.address + (above + 1) * view.dtype.itemsize
