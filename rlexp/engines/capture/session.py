"""An ONNX Runtime session for a graph, through a cache of optimised models on disk.

The cache's key is a hash of the traced graph itself, so whatever shapes the graph, a user's own source
included, is covered, and a stale entry cannot be hit.
"""

import contextlib
import hashlib
import os
import platform
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # rlexp/__init__.py has turned its telemetry off

from rlexp.core.files import cache_folder, replacing
from rlexp.core.version import VERSION
from rlexp.engines.capture.graph import Graph

_OPSET, _IR_VERSION = 20, 9
_MOST_ENTRIES = 1000
_DIGEST_SIZE = hashlib.sha256().digest_size
_LEVELS = onnxruntime.GraphOptimizationLevel


def open_session(graph: Graph, threads: int) -> onnxruntime.InferenceSession:
    key = " ".join([graph.digest(), VERSION, onnxruntime.__version__, platform.machine()])
    path = cache_folder() / "graphs" / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.graph"
    model = _read_entry(path)
    if model is None:
        model = _optimise(_serialise(graph))
        with contextlib.suppress(OSError):  # without a cache, only the next start is slower
            _write_entry(path, model)
    # A first run loads the optimised model just as later ones do, so that all compute the same bits.
    return _session(model, _options(_LEVELS.ORT_DISABLE_ALL, threads))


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


def _read_entry(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    digest, model = entry[:_DIGEST_SIZE], entry[_DIGEST_SIZE:]
    return model if hashlib.sha256(model).digest() == digest else None


def _write_entry(path: Path, model: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(hashlib.sha256(model).digest() + model)
    entries = list(path.parent.iterdir())
    if len(entries) > _MOST_ENTRIES:
        for old in sorted(entries, key=os.path.getmtime)[: _MOST_ENTRIES // 2]:
            old.unlink(missing_ok=True)
