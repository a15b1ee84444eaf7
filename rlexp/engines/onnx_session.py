"""Replaying a graph in ONNX Runtime, on memory that never moves."""

import os
import platform
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # rlexp/__init__.py has turned its telemetry off

from rlexp.core.version import VERSION
from rlexp.engines.cache import cached
from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.nodes import Node
from rlexp.engines.operations import OPERATIONS
from rlexp.engines.program import CaptureError

_OPSET, _IR_VERSION = 20, 9
_LEVELS = onnxruntime.GraphOptimizationLevel


class Session:
    def __init__(
        self, graph: Graph, memory: Mapping[Key, np.ndarray], outputs: Mapping[Key, np.ndarray], threads: int
    ) -> None:
        graph = _in_onnx(graph)
        # A new value is copied over the old one only when the whole graph has run, since any node may still read it.
        results = {key: outputs.get(key, np.zeros(node.shape, node.dtype)) for key, node in graph.results.items()}
        self._copies = [(memory[key], array) for key, array in results.items() if key not in outputs]
        self._keep_alive = memory, results
        try:
            self._session = _open(graph, threads)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise CaptureError(f"ONNX Runtime refused the graph ({error})") from error
        self._binding = self._session.io_binding()
        for node, name in graph.source_names.items():
            key, offset = node.attributes["key"], node.attributes["offset"]
            address = memory[key].ctypes.data + offset * node.dtype.itemsize
            self._binding.bind_input(name, "cpu", 0, node.dtype.type, node.shape, address)
        for name, array in zip(graph.result_names, results.values(), strict=True):
            self._binding.bind_output(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)
        for old, new in self._copies:
            old[...] = new


def _in_onnx(graph: Graph) -> Graph:
    spelled: dict[Node, Node] = {}
    for node in graph.nodes:
        if (spelling := OPERATIONS[node.op].onnx) is None:
            raise CaptureError(f"ONNX has no counterpart for {node.origin}")
        plain = replace(node, inputs=tuple(spelled[item] for item in node.inputs))
        spelled[node] = replace(plain, op=spelling) if isinstance(spelling, str) else spelling(plain)
    return Graph({key: spelled[node] for key, node in graph.results.items()})


def _open(graph: Graph, threads: int) -> onnxruntime.InferenceSession:
    key = " ".join([graph.digest(), VERSION, onnxruntime.__version__, platform.machine()])
    # A first run loads the optimised model just as later ones do, so that all compute the same bits.
    return _session(cached(key, lambda: _optimise(_serialise(graph))), _options(_LEVELS.ORT_DISABLE_ALL, threads))


def _options(level: Any, threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # failures are raised, and need not be printed as well
    options.add_session_config_entry("session.force_spinning_stop", "1")  # free the cores between runs
    return options


def _session(model: bytes, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=0)


def _optimise(model: bytes) -> bytes:
    options = _options(_LEVELS.ORT_ENABLE_EXTENDED, 1)  # the next level ties a model to one processor
    try:
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = os.path.join(folder, "model.onnx")
            _session(model, options)
            return Path(options.optimized_model_filepath).read_bytes()
    except OSError:
        return model


def _serialise(graph: Graph) -> bytes:
    from onnx import helper, numpy_helper

    def declared(name: str, node: Any) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(node.dtype), node.shape)

    operations, constants = [], []
    for node in graph.nodes:
        name = graph.names[node]
        if node.op == "Constant":
            constants.append(numpy_helper.from_array(node.attributes["value"], name))
        elif node.op != "Source":
            attributes: dict[str, Any] = {
                key: helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value
                for key, value in node.attributes.items()
            }
            inputs = [graph.names[item] for item in node.inputs]
            outputs = [f"{name}_values", name] if node.op == "TopK" else [name]  # the node stands for the indices
            operations.append(helper.make_node(node.op, inputs, outputs, **attributes))
    sources = [declared(name, node) for node, name in graph.source_names.items()]
    results = [declared(graph.names[node], node) for node in graph.results.values()]
    body = helper.make_graph(operations, "rlexp", sources, results, constants)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())
