"""Work for a GPU waits here until a result is needed, so that one upload carries the data of all of it."""

import functools
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 256  # as the GPU's allocator aligns a tensor of its own, so that kernels are chosen alike
_MOST_BYTES = 32 << 20
_MOST_JOBS = 4096  # keeps a run that needs no result, such as one on a data set, within seconds of its counters


@functools.cache
def torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


class Slot(NamedTuple):
    """An array's place in a block of bytes."""

    start: int
    end: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def on_host(self, block: np.ndarray) -> np.ndarray:
        """Leading axes of `block` stay, in front of the array's own."""
        return block[..., self.start : self.end].view(self.dtype).reshape(block.shape[:-1] + self.shape)

    def on_device(self, block: Tensor) -> Tensor:
        return block[..., self.start : self.end].view(torch_type(self.dtype)).view(block.shape[:-1] + self.shape)


def lay_out(arrays: Sequence[np.ndarray], start: int = 0) -> tuple[list[Slot], int]:
    """A slot for each array, one after another, and where the next would start."""
    slots = []
    for array in arrays:
        slots.append(Slot(start, start + array.nbytes, array.shape, array.dtype))
        start += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
    return slots, start


class DeviceQueue:
    """Jobs run in the order in which they were added. Whatever touches their tensors directly calls `flush` first."""

    def __init__(self) -> None:
        self._jobs: list[tuple[Callable[..., object], list[Slot]]] = []
        self._device = torch.device("cpu")
        # It is pageable: the driver has then read it by the time a copy returns, and it may be filled again at once.
        self._staged, self._used = np.empty(0, np.uint8), 0
        self._timed: tuple[int, Callable[[float], None]] | None = None  # how many jobs, and who is told

    def add(self, device: torch.device, job: Callable[..., object], *arrays: np.ndarray) -> None:
        """Later, call `job` with a tensor on `device` for each array, as the array is now."""
        size = lay_out(arrays)[1]
        if device != self._device or self._used + size > len(self._staged) or len(self._jobs) == _MOST_JOBS:
            self.flush()
            self._device = device
            if size > len(self._staged):
                self._staged = np.empty(max(size, _MOST_BYTES), np.uint8)
        slots, self._used = lay_out(arrays, self._used)
        for slot, array in zip(slots, arrays, strict=True):
            slot.on_host(self._staged)[...] = array
        self._jobs.append((job, slots))

    def upload(self, device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
        """The arrays on `device` now, in the transfer that takes everything that waits."""
        tensors: list[Tensor] = []
        self.add(device, lambda *uploaded: tensors.extend(uploaded), *arrays)
        self.flush()
        return tensors

    def time_work(self, device: torch.device, report: Callable[[float], None]) -> None:
        """When `device` has finished all that it was given so far, tell `report` how long the host spent on that."""
        if self._jobs:
            self._timed = len(self._jobs), report
        else:
            _report_when_idle(device, perf_counter(), report)

    def flush(self) -> None:
        """Launch every job. It does not wait for them, unless they are timed."""
        if not self._jobs:
            return
        began, jobs, timed, staged = perf_counter(), self._jobs, self._timed, self._staged[: self._used]
        self._jobs, self._timed, self._used = [], None, 0
        if len(self._staged) > _MOST_BYTES:  # it grew for one large array, such as a checkpoint's column
            self._staged = np.empty(_MOST_BYTES, np.uint8)
        block = torch.empty(len(staged), dtype=torch.uint8, device=self._device)
        if len(staged):
            block.copy_(torch.from_numpy(staged), non_blocking=True)
        for done, (job, slots) in enumerate(jobs, 1):
            job(*(slot.on_device(block) for slot in slots))
            if timed is not None and done == timed[0]:
                _report_when_idle(self._device, began, timed[1])


def _report_when_idle(device: torch.device, began: float, report: Callable[[float], None]) -> None:
    torch.cuda.synchronize(device)
    report(perf_counter() - began)


class Stopwatch:
    """A GPU's own time from each odd press to the next, in the order of the queue. The host does not wait for it."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._events = device, list[Any]()

    def press(self) -> None:
        self._events.append(torch.cuda.Event(enable_timing=True))
        DEVICE_QUEUE.add(self._device, self._events[-1].record)

    def take(self) -> float:
        """The seconds since it was last asked. This does wait."""
        DEVICE_QUEUE.flush()
        torch.cuda.synchronize(self._device)
        events, self._events = self._events, []
        return sum(start.elapsed_time(end) for start, end in zip(events[::2], events[1::2], strict=True)) / 1000


DEVICE_QUEUE = DeviceQueue()
"""A run uses one device, so one queue serves a process. Work for another device first flushes it."""
