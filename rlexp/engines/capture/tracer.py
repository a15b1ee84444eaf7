"""Recording a function's forward pass, backward pass and optimiser step as one graph.

The function runs once on real tensors while every PyTorch operation is watched. `make_fx` would do the same,
but it imports `torch._dynamo`, which alone takes longer than many training runs. It must have passed a rehearsal.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves, tree_map_only

from rlexp.engines.capture import nodes
from rlexp.engines.capture.definitions import DEFINITIONS
from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.capture.lowering import RULES, Result, Unsupported
from rlexp.engines.capture.memory import Memory, dtype_of
from rlexp.engines.capture.nodes import INT, Node
from rlexp.engines.guards.dispatch import FILLED_LIKE, Watcher, storage, tensors_in, written_by
from rlexp.engines.guards.host_reads import without_needless_reads
from rlexp.engines.guards.user_code import Lines, at, call
from rlexp.engines.program import CaptureError, Function, Tensors

FAULT: Key = ("fault", "")
"""An int64 that the graph raises to the number of a check that failed, counted from 1."""


def trace(function: Function, state: Tensors, inputs: Tensors) -> tuple[Graph, list[str]]:
    """The graph, and what each of its checks would have to say."""
    memory, state = Memory(), {name: tensor.clone() for name, tensor in state.items()}  # it may be changed in place
    for role, tensors in (("state", state), ("input", inputs)):
        for name, tensor in tensors.items():
            assert tensor.is_contiguous(), f"{name} must be contiguous"
            memory.bind(tensor, nodes.source((role, name), 0, tuple(tensor.shape), dtype_of(tensor)))
    before, tracer = {name: memory.node(tensor) for name, tensor in state.items()}, _Tracer(memory)
    try:
        with without_needless_reads(), _without_fused_kernels(), tracer:
            changed, outputs = call(function, state, inputs)
        results: dict[Key, Node] = {("output", name): memory.node(tensor) for name, tensor in outputs.items()}
        for name, tensor in (changed | {name: state[name] for name in state if name not in changed}).items():
            node = nodes.cast(nodes.expand(memory.node(tensor), state[name].shape), dtype_of(state[name]))
            if node is not before[name]:
                results["state", name] = node
    except Exception as error:  # plain PyTorch has run this function, so the failure is the tracer's
        reason = str(error) if isinstance(error, CaptureError) else f"recording it raised {error!r:.200}"
        raise CaptureError(f"{reason} ({tracer.origin})" if tracer.origin else reason) from error
    if tracer.checks:
        failures = [failure for failure, _ in tracer.checks]
        results[FAULT] = reduce(lambda a, b: nodes.elementwise("Max", a, b), failures, nodes.source(FAULT, 0, (), INT))
    return Graph(results), [message for _, message in tracer.checks]


@contextmanager
def _without_fused_kernels() -> Iterator[None]:
    """LSTMs and attention then run as PyTorch's plain definitions of them."""
    backends, fused = torch.backends, (torch._C._get_mkldnn_enabled(), torch.backends.cuda.flash_sdp_enabled())
    torch._C._set_mkldnn_enabled(False)
    backends.cuda.enable_flash_sdp(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(fused[0])
        backends.cuda.enable_flash_sdp(fused[1])


class _Tracer(Watcher):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self._memory, self._lines = memory, Lines()
        self._decomposing: set[Any] = set()
        self.origin = ""  # of the outermost operation in hand
        self.checks: list[tuple[Node, str]] = []

    def handle(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        outer = self.origin
        self.origin = outer or at(name, self._lines.now())
        if name in FILLED_LIKE or all(map(self._memory.is_constant, tensors_in((args, kwargs)))):
            result = func(*args, **kwargs)
            result = result.zero_() if "empty" in name else result  # or each run would have a graph of its own
        elif func._schema.is_mutable and written_by(func, args, kwargs):
            result = self._in_place(func, name, args, kwargs)
        else:
            result = self._out_of_place(func, name, args, kwargs)
        self.origin = outer
        return result

    def _out_of_place(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if func.namespace != "aten" or name not in RULES:
            if func.namespace == "aten" and (func.is_view or torch.Tag.inplace_view in func.tags):
                # A real view needs no rule: its elements can be picked from the memory that it shares.
                shared, result = {storage(tensor) for tensor in tensors_in(args)}, func(*args, **kwargs)
                if all(storage(view) in shared and not view.is_neg() for view in tensors_in(result)):
                    return result
            return self._decompose(func, name, args, kwargs)
        result = func(*args, **kwargs)
        if (outputs := tensors_in(result)) and not any(output.numel() for output in outputs):
            return result
        first = (outputs or args)[0]
        lowered_args, lowered_kwargs = tree_map_only(Tensor, self._memory.node, (args, kwargs))
        try:
            out = Result(tuple(first.shape), dtype_of(first), self._forbid)
            lowered = RULES[name](out, *lowered_args, **lowered_kwargs)
        except Unsupported:
            return self._decompose(func, name, args, kwargs)
        for tensor, node in zip(tree_leaves(result), tree_leaves(lowered), strict=True):
            if tensor is not None and tensor.numel():  # a gradient that nobody asked for may be None
                self._memory.bind(tensor, nodes.cast(nodes.reshape(self._signed(node), tensor.shape), dtype_of(tensor)))
        return result

    def _signed(self, node: Node) -> Node:
        pending = [node]
        while pending:
            if not (unsigned := pending.pop()).origin:
                unsigned.origin = self.origin
                pending += unsigned.inputs
        return node

    def _forbid(self, wrong: Node, message: str) -> None:
        anywhere = nodes.reduce("ReduceMax", nodes.cast(wrong.compact, INT), range(len(wrong.compact.shape)))
        number = nodes.elementwise("Mul", nodes.reshape(anywhere, ()), nodes.literal(len(self.checks) + 1, INT))
        self.checks.append((self._signed(number), f"{message} ({self.origin})"))

    def _decompose(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Run a definition of the operation in terms of simpler ones: ours, or else PyTorch's."""
        definition = getattr(func, "impl_aten", None) or DEFINITIONS.get(name) or decomposition_table.get(func)
        result = NotImplemented
        if func not in self._decomposing:
            self._decomposing.add(func)
            with self:
                result = (definition or func.decompose)(*args, **kwargs)
            self._decomposing.remove(func)
        if result is NotImplemented:
            raise CaptureError(f"a graph has no counterpart for {name}")
        return result

    def _in_place(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        pure = getattr(torch.ops.aten, name.removesuffix("_"), None)
        if func.namespace != "aten" or not name.endswith("_") or pure is None or not isinstance(args[0], Tensor):
            return self._decompose(func, name, args, kwargs)
        with self:
            value = pure(*args, **kwargs)
        self._memory.overwrite(args[0], nodes.cast(self._memory.node(value), dtype_of(args[0])))
        return func(*args, **kwargs)
