"""A finished graph: only the nodes that its results need, each once, in order and with names."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from rlexp.engines.capture.nodes import Node, apply, literal

Key = tuple[str, str]
"""A role (`state`, `input`, `output` or `fault`) and a name."""


class Graph:
    def __init__(self, results: dict[Key, Node]) -> None:
        self.nodes: list[Node] = []
        self.names: dict[Node, str] = {}
        self._distinct: dict[Any, Node] = {}
        self._canonical: dict[Node, Node] = {}
        self.results: dict[Key, Node] = {}
        for key, node in results.items():
            node = self._include(node)
            # Each result is written to memory of its own, so it must be a node of its own.
            if node.op in ("Source", "Constant") or node in self.results.values():
                node = self._append(apply("Identity", [node], node.shape))
            self.results[key] = node
        self.result_names = [self.names[node] for node in self.results.values()]
        self.source_names = {node: self.names[node] for node in self.nodes if node.op == "Source"}

    def digest(self) -> str:
        """A hash of everything that the graph computes, constants included."""
        described = [_signature(node, self.names) for node in self.nodes]
        return hashlib.sha256(repr((described, self.result_names)).encode()).hexdigest()

    def _include(self, result: Node) -> Node:
        pending = [result]  # a loop, since a deep network would overflow the call stack
        while pending:
            node = pending[-1]
            plain = _as_constant(node)
            missing = [item for item in plain.inputs if item not in self._canonical]
            if missing:
                pending += reversed(missing)
                continue
            pending.pop()
            inputs = tuple(self._canonical[item] for item in plain.inputs)
            plain = replace(plain, inputs=inputs)
            signature = _signature(plain, self.names)
            if signature not in self._distinct:
                self._distinct[signature] = self._append(plain)
            self._canonical[node] = self._distinct[signature]
        return self._canonical[result]

    def _append(self, node: Node) -> Node:
        self.names[node] = f"v{len(self.nodes)}"
        self.nodes.append(node)
        return node


def _as_constant(node: Node) -> Node:
    if node.op == "Expand" and node.compact.op == "Constant":
        return literal(np.broadcast_to(node.compact.attributes["value"], node.shape))
    return node


def _signature(node: Node, names: dict[Node, str]) -> tuple[Any, ...]:
    attributes = tuple(
        (name, hashlib.sha256(value.tobytes()).hexdigest() if isinstance(value, np.ndarray) else repr(value))
        for name, value in node.attributes.items()
    )
    return node.op, tuple(names[item] for item in node.inputs), node.shape, node.dtype.str, attributes
