"""The CPU engine: trace a function once, and replay it without Python, as machine code or in ONNX Runtime."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.tracer import trace
from rlexp.engines.native.machine import MachineCode
from rlexp.engines.native.schedule import UnsupportedError
from rlexp.engines.program import CaptureError, Function, Tensors, repeat_in_python

_MOST_NATIVE_WORK = {"Gemm": 1_500_000_000, "MatMul": 60_000_000}
"""Multiply-adds beyond which ONNX Runtime is faster: for plain products, whose factors then outgrow the caches, and for
batched ones, which machine code does not tile."""
_NOT_IN_ONNX = {
    "ConvFilterGradient": "a convolution's gradient",
    "ConvImageGradient": "a convolution's gradient",
    "Reinterpret": "viewing a tensor as another type",
}


class CpuGraph:
    def __init__(self, function: Function, state: Tensors, inputs: Mapping[str, np.ndarray], threads: int) -> None:
        self.inputs = {name: np.array(example, order="C") for name, example in inputs.items()}
        graph = trace(function, state, {name: torch.from_numpy(array) for name, array in self.inputs.items()})
        memory = {("state", name): tensor.numpy() for name, tensor in state.items()}
        memory |= {("input", name): array for name, array in self.inputs.items()}
        outputs = {key: np.zeros(node.shape, node.dtype) for key, node in graph.results.items() if key[0] == "output"}
        self._outputs = {name: array for (_, name), array in outputs.items()}
        self.replayer = _replayer(graph, memory, outputs, threads)
        self._replay = self.replayer.run

    def run(self) -> Mapping[str, np.ndarray]:
        self._replay()
        return self._outputs

    def repeat(self, count: int, rows: Mapping[str, np.ndarray]) -> None:
        repeat_in_python(self, count, rows)


def _replayer(graph: Graph, memory: dict[Key, np.ndarray], outputs: dict[Key, np.ndarray], threads: int) -> Any:
    """The choice depends on the graph alone, so the number of threads changes no bit of a result."""
    obstacle = "RLEXP_MACHINE_CODE=0"
    if _suits_machine_code(graph) and os.environ.get("RLEXP_MACHINE_CODE") != "0":
        try:
            return MachineCode(graph, memory, outputs, threads)
        except UnsupportedError as error:
            obstacle = str(error)
    if lacking := next((_NOT_IN_ONNX[node.op] for node in graph.nodes if node.op in _NOT_IN_ONNX), None):
        raise CaptureError(f"{lacking} needs machine code, which is ruled out by {obstacle}")
    from rlexp.engines.capture.session import Session

    return Session(graph, memory, outputs, threads)


def _suits_machine_code(graph: Graph) -> bool:
    """Convolutions always do, since their kernels take a few images at a time however many there are."""
    if any(node.op == "Conv" or node.op in _NOT_IN_ONNX for node in graph.nodes):
        return True
    return all(
        sum(node.inputs[0].size * node.shape[-1] for node in graph.nodes if node.op == op) <= most
        for op, most in _MOST_NATIVE_WORK.items()
    )
