"""Memory for every buffer: results go where they belong, and temporaries share as little as will do."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from rlexp.engines.capture.graph import Key
from rlexp.engines.native.schedule import Schedule
from rlexp.engines.native.values import Buffer, Kernel, View, dense

_LINE = 64  # bytes in a cache line


def place(schedule: Schedule, outputs: Mapping[Key, np.ndarray]) -> list[Kernel]:
    """Set each buffer's memory. A new state that cannot be written over the old one at once is copied at the end."""
    kernels, copies = schedule.kernels, []
    first_write: dict[Buffer, int] = {}
    last_read: dict[Buffer, int] = {}
    for number, kernel in enumerate(kernels):
        first_write.setdefault(kernel.target.buffer, number)
        last_read |= {view.buffer: number for view in kernel.reads}
    for key, result in schedule.results.items():
        if key in outputs:
            result.buffer.memory = outputs[key]
            continue
        old, written = schedule.sources[key], first_write[result.buffer]
        read = last_read.get(old, -1)
        if read < written or (read == written and _reads_only_what_it_writes(kernels[written], old)):
            result.buffer.memory = old.memory
        else:
            copies.append(Kernel("map", dense(result.shape, result.dtype, old), (result,)))
    _share(kernels + copies)
    return kernels + copies


def _reads_only_what_it_writes(kernel: Kernel, buffer: Buffer) -> bool:
    def positions(view: View) -> tuple[int, ...]:
        strides = (stride for length, stride in zip(view.shape, view.strides, strict=True) if length != 1)
        return view.dtype.itemsize, view.offset, view.reach, *strides

    same = all(positions(view) == positions(kernel.target) for view in kernel.reads if view.buffer is buffer)
    return kernel.kind == "map" and same


def _share(kernels: list[Kernel]) -> None:
    """A temporary takes the memory that was freed last, which is the likeliest to be in the cache still."""
    last_use = {view.buffer: number for number, kernel in enumerate(kernels) for view in (kernel.target, *kernel.reads)}
    ending: dict[int, list[np.ndarray]] = defaultdict(list)
    free: dict[int, list[np.ndarray]] = defaultdict(list)  # by size
    for number, kernel in enumerate(kernels):
        if (buffer := kernel.target.buffer).memory is None:
            size = -(-buffer.nbytes // _LINE) * _LINE
            buffer.memory = free[size].pop() if free[size] else _aligned(size)
            ending[last_use[buffer]].append(buffer.memory)
        for memory in ending.pop(number, []):
            free[memory.size].append(memory)


def _aligned(size: int) -> np.ndarray:
    spare = np.zeros(size + _LINE, np.uint8)
    return spare[-spare.ctypes.data % _LINE :][:size]
