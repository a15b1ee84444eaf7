"""The CPU engine: trace a function once, and replay it in ONNX Runtime on memory that never moves."""

from collections.abc import Mapping

import numpy as np
import torch

from rlexp.engines.capture.session import open_session
from rlexp.engines.capture.tracer import trace
from rlexp.engines.program import CaptureError, Function, Tensors


class CpuGraph:
    def __init__(self, function: Function, state: Tensors, inputs: Mapping[str, np.ndarray], threads: int) -> None:
        self.inputs = {name: np.array(example, order="C") for name, example in inputs.items()}
        tensors = {name: torch.from_numpy(array) for name, array in self.inputs.items()}
        graph = trace(function, state, tensors)
        # Sources are views of live memory, and the graph writes its results elsewhere. A new value is
        # copied over the old one only when the whole graph has run, since any node may still read it.
        memory = {("state", name): tensor.numpy() for name, tensor in state.items()}
        memory |= {("input", name): array for name, array in self.inputs.items()}
        results = {key: np.zeros(node.shape, node.dtype) for key, node in graph.results.items()}
        self._outputs = {name: array for (role, name), array in results.items() if role == "output"}
        self._copies = [(memory[key], array) for key, array in results.items() if key[0] == "state"]
        self._keep_alive = memory

        try:
            self._session = open_session(graph, threads)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise CaptureError(f"ONNX Runtime refused the graph ({error})") from error
        self._binding = self._session.io_binding()
        for node, name in graph.source_names.items():
            key, offset = node.attributes["key"], node.attributes["offset"]
            address = memory[key].ctypes.data + offset * node.dtype.itemsize
            self._binding.bind_input(name, "cpu", 0, node.dtype.type, node.shape, address)
        for name, array in zip(graph.result_names, results.values(), strict=True):
            self._binding.bind_output(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

    def run(self) -> Mapping[str, np.ndarray]:
        self._session.run_with_iobinding(self._binding)
        for old, new in self._copies:
            old[...] = new
        return self._outputs
