"""Recording a function's forward pass, backward pass and optimiser step as one graph.

The function runs once on real tensors while every PyTorch operation is watched. `make_fx` would do the same,
but it imports `torch._dynamo`, which alone takes longer than many training runs.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rlexp.engines.capture import nodes
from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.host_reads import forbidding_host_reads
from rlexp.engines.capture.lowering import FILLED_LIKE, RULES, Result, Unsupported
from rlexp.engines.capture.nodes import Node
from rlexp.engines.program import CaptureError, Function, Tensors

_READS_A_VALUE = {"_local_scalar_dense", "equal", "is_nonzero"}
_SHAPE_DEPENDS_ON_VALUES = {"nonzero", "masked_select", "unique_dim", "_unique2"}


def trace(function: Function, state: Tensors, inputs: Tensors) -> Graph:
    tracer = _Tracer()
    for role, tensors in (("state", state), ("input", inputs)):
        for name, tensor in tensors.items():
            tracer.add_source((role, name), tensor)
    with forbidding_host_reads(tracer.is_constant), tracer:
        changed, outputs = function(dict(state), dict(inputs))
    results: dict[Key, Node] = {("output", name): tracer.node(tensor) for name, tensor in outputs.items()}
    for name, tensor in changed.items():
        node = nodes.cast(nodes.expand(tracer.node(tensor), state[name].shape), _dtype(state[name]))
        if node is not tracer.node(state[name]):
            results["state", name] = node
    return Graph(results)


class _Tracer(TorchDispatchMode):
    """Knows a tensor by the memory that it views, because autograd hands back new objects for old values."""

    def __init__(self) -> None:
        super().__init__()
        self._views: dict[int, dict[Any, Node]] = {}  # storage → layout → node
        self._sources: set[int] = set()
        self._keep_alive: list[Tensor] = []  # or a freed tensor's address would be given to another
        self._decomposing: set[Any] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wraps this class in a guard that imports torch._dynamo

    def add_source(self, key: Key, tensor: Tensor) -> None:
        assert tensor.is_contiguous(), f"{key} must be contiguous"
        self._bind(tensor, nodes.source(key, 0, tuple(tensor.shape), _dtype(tensor)))
        self._sources.add(_storage(tensor))

    def is_constant(self, tensor: Tensor) -> bool:
        return _storage(tensor) not in self._views

    def node(self, tensor: Tensor) -> Node:
        if self.is_constant(tensor):
            with torch._C.DisableTorchFunction():
                return nodes.constant(tensor.detach().numpy().astype(_dtype(tensor)))
        node = self._views[_storage(tensor)].get(_layout(tensor))
        if node is None:
            raise CaptureError("it writes into part of a tensor in place; build the tensor with cat or where")
        return node

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise CaptureError(f"it draws from PyTorch's global generator ({name}); declare it as noise")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name in FILLED_LIKE or all(map(self.is_constant, tensors)):
            if func._schema.is_mutable and self._outlives_the_call(args[0]):
                raise CaptureError(f"it changes a tensor that is not in its state ({name})")
            return self._note_fresh(func, func(*args, **kwargs))
        if name in _READS_A_VALUE | _SHAPE_DEPENDS_ON_VALUES:
            raise CaptureError(f"it depends on a tensor's value ({name})")
        if name == "native_batch_norm" and args[5]:
            raise CaptureError("batch normalisation changes its statistics in place")
        if func._schema.is_mutable:
            return self._in_place(func, name, args, kwargs)
        return self._out_of_place(func, name, args, kwargs)

    def _out_of_place(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if func.namespace == "aten" and name in RULES:
            result = func(*args, **kwargs)
            outputs = tree_leaves(result)
            lowered_args, lowered_kwargs = tree_map_only(Tensor, self.node, (args, kwargs))
            expected = Result(tuple(outputs[0].shape), _dtype(outputs[0]))
            try:
                lowered = RULES[name](expected, *lowered_args, **lowered_kwargs)
            except Unsupported:
                return self._decompose(func, name, args, kwargs)
            for tensor, node in zip(outputs, tree_leaves(lowered), strict=True):
                self._bind(tensor, nodes.cast(nodes.reshape(node, tuple(tensor.shape)), _dtype(tensor)))
            return result
        return self._decompose(func, name, args, kwargs)

    def _decompose(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Run PyTorch's own definition of the operation in terms of simpler ones."""
        definition = getattr(func, "impl_aten", None) or decomposition_table.get(func) or func.decompose
        result = NotImplemented
        if func not in self._decomposing:
            self._decomposing.add(func)
            with self:
                result = definition(*args, **kwargs)
            self._decomposing.remove(func)
        if result is NotImplemented:
            raise CaptureError(f"ONNX Runtime has no counterpart for {name}")
        return result

    def _in_place(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        target = args[0]
        pure = getattr(getattr(torch.ops.aten, name.removesuffix("_"), None), func._overloadname, None)
        if not name.endswith("_") or pure is None or not isinstance(target, Tensor):
            raise CaptureError(f"it uses {name} with an output argument")
        changes_layout = torch.Tag.inplace_view in func.tags
        if not changes_layout and (_storage(target) in self._sources or self._outlives_the_call(target)):
            raise CaptureError(f"it changes its state, inputs or a module in place ({name})")
        value = self._out_of_place(pure, name.removesuffix("_"), args, kwargs)
        node = nodes.cast(self.node(value), _dtype(target))
        result = func(*args, **kwargs)
        if not changes_layout:
            self._views[_storage(target)] = {}  # other views of this memory are now out of date
        self._bind(target, node)
        return result

    def _outlives_the_call(self, target: Any) -> bool:
        """Whether `target` was made before the trace, as a module's attribute or a global is."""
        if not isinstance(target, Tensor):
            return True
        return self.is_constant(target) and all(_storage(target) != _storage(t) for t in self._keep_alive)

    def _note_fresh(self, func: Any, result: Any) -> Any:
        if not func.is_view or func.overloadpacket.__name__ == "lift_fresh":
            self._keep_alive += [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        return result

    def _bind(self, tensor: Tensor, node: Node) -> None:
        self._views.setdefault(_storage(tensor), {}).setdefault(_layout(tensor), node)
        self._keep_alive.append(tensor)


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    strides = tuple(stride for stride, length in zip(tensor.stride(), tensor.shape, strict=True) if length > 1)
    return tensor.storage_offset(), tuple(tensor.shape), strides, tensor.dtype


def _dtype(tensor: Tensor) -> np.dtype[Any]:
    try:
        return np.dtype(str(tensor.dtype).removeprefix("torch."))
    except TypeError:
        raise CaptureError(f"it uses {tensor.dtype}") from None
