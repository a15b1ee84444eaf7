"""Recording a function's forward pass, backward pass and optimiser step as one graph.

The function runs once on real tensors while every PyTorch operation is watched. `make_fx` would do the same,
but it imports `torch._dynamo`, which alone takes longer than many training runs.
"""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rlexp.engines.capture import nodes
from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.host_reads import forbidding_host_reads
from rlexp.engines.capture.lowering import FILLED_LIKE, RULES, Result, Unsupported
from rlexp.engines.capture.memory import Memory, dtype_of
from rlexp.engines.capture.nodes import Node
from rlexp.engines.program import CaptureError, Function, Tensors

_DEPEND_ON_VALUES = {"_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select", "unique_dim", "_unique2"}


def trace(function: Function, state: Tensors, inputs: Tensors) -> Graph:
    memory = Memory()
    for role, tensors in (("state", state), ("input", inputs)):
        for name, tensor in tensors.items():
            assert tensor.is_contiguous(), f"{name} must be contiguous"
            memory.bind(tensor, nodes.source((role, name), 0, tuple(tensor.shape), dtype_of(tensor)))
    with forbidding_host_reads(memory.is_constant), _Tracer(memory):
        changed, outputs = function(dict(state), dict(inputs))
    results: dict[Key, Node] = {("output", name): memory.node(tensor) for name, tensor in outputs.items()}
    for name, tensor in changed.items():
        node = nodes.cast(nodes.expand(memory.node(tensor), state[name].shape), dtype_of(state[name]))
        if node is not memory.node(state[name]):
            results["state", name] = node
    return Graph(results)


class _Tracer(TorchDispatchMode):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self._memory = memory
        self._decomposing: set[Any] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wraps this class in a guard that imports torch._dynamo

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise CaptureError(f"it draws from PyTorch's global generator ({name}); declare it as noise")
        changes_values = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        if changes_values and not (isinstance(args[0], Tensor) and self._memory.is_temporary(args[0])):
            raise CaptureError(f"it changes its state, its inputs or another lasting tensor in place ({name})")

        if name in FILLED_LIKE or all(map(self._memory.is_constant, _tensors((args, kwargs)))):
            result = func(*args, **kwargs)
        elif name in _DEPEND_ON_VALUES:
            raise CaptureError(f"it depends on a tensor's value ({name})")
        elif name == "native_batch_norm" and args[5]:
            raise CaptureError("batch normalisation changes its statistics in place")
        elif changes_values:
            result = self._in_place(func, name, args, kwargs)
        else:
            result = self._out_of_place(func, name, args, kwargs)
        if name == "lift_fresh" or not (func.is_view or func._schema.is_mutable or name == "_unsafe_view"):
            for tensor in _tensors(result):
                self._memory.note_made(tensor)
        return result

    def _out_of_place(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if func.namespace != "aten" or name not in RULES:
            is_view = func.namespace == "aten" and (func.is_view or torch.Tag.inplace_view in func.tags)
            # A view needs no rule: its elements can be picked from the memory that it shares.
            return func(*args, **kwargs) if is_view else self._decompose(func, name, args, kwargs)
        result = func(*args, **kwargs)
        outputs = _tensors(result)
        lowered_args, lowered_kwargs = tree_map_only(Tensor, self._memory.node, (args, kwargs))
        try:
            lowered = RULES[name](
                Result(tuple(outputs[0].shape), dtype_of(outputs[0])), *lowered_args, **lowered_kwargs
            )
        except Unsupported:
            return self._decompose(func, name, args, kwargs)
        for tensor, node in zip(tree_leaves(result), tree_leaves(lowered), strict=True):
            if tensor is not None:  # as a gradient that nobody asked for may be
                self._memory.bind(tensor, nodes.cast(nodes.reshape(node, tuple(tensor.shape)), dtype_of(tensor)))
        return result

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
            raise CaptureError(f"a graph has no counterpart for {name}")
        return result

    def _in_place(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if func.namespace == "prims":
            return self._decompose(func, name, args, kwargs)
        pure = getattr(getattr(torch.ops.aten, name.removesuffix("_"), None), func._overloadname, None)
        if not name.endswith("_") or pure is None:
            raise CaptureError(f"it uses {name} with an output argument")
        value = self._out_of_place(pure, name.removesuffix("_"), args, kwargs)
        self._memory.overwrite(args[0], nodes.cast(self._memory.node(value), dtype_of(args[0])))
        return func(*args, **kwargs)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
