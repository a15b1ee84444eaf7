"""The table of rules, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlexp.engines.capture.nodes import BOOL, Node, Shape, cast, elementwise, literal


class Unsupported(Exception):
    """The rule does not cover these arguments."""


class Result(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]


Rule = Callable[..., Node | Sequence[Node]]
_AnyRule = TypeVar("_AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}

FILLED_LIKE = {
    *("zeros_like", "ones_like", "full_like", "empty_like"),
    *("new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided"),
}
"""Operations that take only a shape from their argument, and so give a constant."""


def rule(*names: str) -> Callable[[_AnyRule], _AnyRule]:
    def register(function: _AnyRule) -> _AnyRule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def as_node(value: Any, dtype: np.dtype[Any]) -> Node:
    return cast(value, dtype) if isinstance(value, Node) else literal(value, dtype)


def arithmetic(op: str, out: Result, *operands: Any, **fixed: Any) -> Node:
    if out.dtype == BOOL:
        op = {"Mul": "And", "Add": "Or", "Min": "And", "Max": "Or"}.get(op, op)
    return elementwise(op, *(as_node(operand, out.dtype) for operand in operands), **fixed)


def axes(x: Node, dim: int | Sequence[int] | None) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return [axis % len(x.shape) for axis in dims] if x.shape else []
