"""What every engine returns, and the engine that does nothing but call the function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from rlexp.core.arrays import Array, to_host, write
from rlexp.core.device_queue import DEVICE_QUEUE

Tensors = dict[str, Tensor]
Function = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]
"""`(state, inputs) -> (new values for entries of the state, outputs)`, with fixed shapes."""


@dataclass(frozen=True)
class Picked:
    """Rows for a scan, of which number k is `column[index[k]]` as the column stands when that run comes."""

    column: np.ndarray
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, where: Any) -> np.ndarray:
        return self.column.take(self.index[where], axis=0)


Rows = Mapping[str, Array]
Task = tuple[int, int, int, int, int]
"""A run as machine code: its function and argument, its copies, how many come before it, and how many in all."""


class Handover(NamedTuple):
    """How a loop in machine code can make a scan's runs in its stead."""

    begin: Callable[[int, int], Task]  # given `start` and `count`
    end: Callable[[], None]
    free_runs: Callable[[], float] = lambda: np.inf  # how many may be made so, before one needs Python
    draws: bool = False  # whether `begin` draws from PyTorch's generator

    def after(self, first: Callable[[int, int], None]) -> "Handover":
        def begin(start: int, count: int) -> Task:
            first(start, count)
            return self.begin(start, count)

        return self._replace(begin=begin)


class Scan(partial[None]):
    """Given `start` and `count`, it makes that many runs, numbered from `start`."""

    handover: Handover | None = None


class CaptureError(Exception):
    """The function does something that this engine cannot record. The message says what."""


class Replay(NamedTuple):
    """How a function really runs."""

    way: str  # machine code, ONNX Runtime, a CUDA graph or eager
    reason: str | None = None  # why not in a faster way


class Program(Protocol):
    inputs: dict[str, np.ndarray]
    """Host arrays to fill before each run."""

    def run(self) -> Mapping[str, np.ndarray]:
        """Update the state in place. The outputs are valid until the next run.

        On a GPU, a run with no outputs may wait until a result is needed, or until `Engine.settle`.
        """

    def scan(self, length: int, rows: Rows, into: Rows) -> Scan:
        """A way to make many runs in one call. Each array has `length` rows, and is on the host or on the device.

        Run k takes row k of each of `rows` for the input of that name, whose own array may be overwritten. The other
        inputs are as they stand in `inputs`. It writes its outputs to row k of each of `into`.

        On a CPU, one of `rows` may be `Picked`, and a shorter array is gone through again and again.
        """


def scan_in_python(program: Program, rows: Rows, into: Rows, start: int, count: int) -> None:
    for row in range(start, start + count):
        for name, values in rows.items():
            program.inputs[name][...] = to_host(values[row % len(values), ...])
        outputs = program.run()
        for name, target in into.items():
            write(target, row % len(target), outputs[name])


def store(state: Tensors, changed: Tensors) -> None:
    """Copy new values into the state. A new value may be a view of another entry's old one."""
    storages = {tensor.untyped_storage()._cdata for tensor in state.values()}
    with torch.no_grad():
        safe = {
            name: value.clone() if value.untyped_storage()._cdata in storages else value
            for name, value in changed.items()
        }
        for name, value in safe.items():
            state[name].copy_(value)


class EagerProgram:
    """The reference: plain PyTorch, which a debugger can step through."""

    def __init__(
        self,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        device: torch.device,
        shares_inputs: bool = False,
    ) -> None:
        self.inputs = {name: example if shares_inputs else np.array(example) for name, example in inputs.items()}
        self._host_inputs = {name: torch.from_numpy(array) for name, array in self.inputs.items()}
        self._function, self._state, self._device = function, state, device

    def run(self) -> Mapping[str, np.ndarray]:
        inputs = dict(self._host_inputs)
        if self._device.type != "cpu":
            inputs = dict(zip(inputs, DEVICE_QUEUE.upload(self._device, *self.inputs.values()), strict=True))
        changed, outputs = self._function(dict(self._state), inputs)
        results = {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in outputs.items()}
        if changed:
            store(self._state, changed)
        return results

    def scan(self, length: int, rows: Rows, into: Rows) -> Scan:
        return Scan(scan_in_python, self, rows, into)
