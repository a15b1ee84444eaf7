"""The CPU engine: trace a function once, and replay it without Python, as machine code or in ONNX Runtime."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlexp.core.errors import RunError
from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.tracer import FAULT, trace
from rlexp.engines.native.machine import MachineCode, repeat
from rlexp.engines.native.repeating import copy_of
from rlexp.engines.native.values import UnsupportedError
from rlexp.engines.program import CaptureError, Function, Handover, Replay, Rows, Scan, Tensors, scan_in_python


class CpuGraph:
    def __init__(self, function: Function, state: Tensors, inputs: Mapping[str, np.ndarray], threads: int) -> None:
        self.inputs = {name: np.array(example, order="C") for name, example in inputs.items()}
        tensors = {name: torch.from_numpy(array) for name, array in self.inputs.items()}
        graph, self._checks = trace(function, state, tensors)
        self._fault = np.zeros((), np.int64)
        memory = {("state", name): tensor.numpy() for name, tensor in state.items()}
        memory |= {("input", name): array for name, array in self.inputs.items()} | {FAULT: self._fault}
        outputs = {key: np.zeros(node.shape, node.dtype) for key, node in graph.results.items() if key[0] == "output"}
        self._outputs = {name: array for (_, name), array in outputs.items()}
        self.replayer, self.replay = _replayer(graph, memory, outputs, threads)
        self._run = self.replayer.run
        self._input_places, self._output_places = (
            {name: (x, x.ctypes.data) for name, x in arrays.items()} for arrays in (self.inputs, self._outputs)
        )

    def run(self) -> Mapping[str, np.ndarray]:
        self._run()
        if self._checks:
            self._raise_any_fault()
        return self._outputs

    def scan(self, length: int, rows: Rows, into: Rows) -> Scan:
        if not isinstance(self.replayer, MachineCode):
            return Scan(scan_in_python, self, rows, into)
        listed = [copy_of(*self._input_places[name], values) for name, values in rows.items()]
        table = np.array(listed + [copy_of(*self._output_places[name], x) for name, x in into.items()], np.int64)
        threads, copies = self.replayer.threads, (table.ctypes.data, len(rows), len(table))

        def runs(kept_alive: object, start: int, count: int) -> None:
            assert 0 <= start < start + count <= length
            repeat(threads, copies, start, count)
            if self._checks:
                self._raise_any_fault()

        def end() -> None:
            threads.end()
            self._raise_any_fault()

        scan = Scan(runs, (table, *rows.values(), *into.values()))
        scan.handover = Handover(lambda start, count: (*threads.begin(count), *copies), end)
        return scan

    def _raise_any_fault(self) -> None:
        if number := self._fault.item():
            self._fault[...] = 0
            raise RunError(f"Your code failed: {self._checks[number - 1]}. engine=eager gives the whole traceback.")


def _replayer(
    graph: Graph, memory: dict[Key, np.ndarray], outputs: dict[Key, np.ndarray], threads: int
) -> tuple[Any, Replay]:
    """The choice depends on the graph alone, so the number of threads changes no bit of a result."""
    if os.environ.get("RLEXP_MACHINE_CODE") == "0":
        obstacle = "RLEXP_MACHINE_CODE=0"
    else:
        try:
            return MachineCode(graph, memory, outputs, threads), Replay("machine code")
        except UnsupportedError as error:
            obstacle = f"machine code lacks {error}"
    from rlexp.engines.onnx_session import Session

    try:
        return Session(graph, memory, outputs, threads), Replay("ONNX Runtime", obstacle)
    except CaptureError as error:
        raise CaptureError(f"{obstacle}, and {error}") from error
