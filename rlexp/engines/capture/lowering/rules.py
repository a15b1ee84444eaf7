"""The table of rules, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlexp.engines.capture.nodes import BOOL, INT, Node, Shape, cast, elementwise, literal


class Unsupported(Exception):
    """The rule does not cover these arguments."""


class Result(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    forbid: Callable[[Node, str], None]
    """Has a replay raise an error with this text if any element is true, where PyTorch would raise one."""


Rule = Callable[..., Node | Sequence[Node] | None]
_AnyRule = TypeVar("_AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[_AnyRule], _AnyRule]:
    def register(function: _AnyRule) -> _AnyRule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def as_node(value: Any, dtype: np.dtype[Any]) -> Node:
    with np.errstate(all="ignore"):  # what does not fit wraps round or becomes infinite, as in PyTorch
        return cast(value if isinstance(value, Node) else literal(value), dtype)


def arithmetic(op: str, out: Result, *operands: Any) -> Node:
    """In the result's type. Short integers are widened meanwhile, since few operations take them."""
    if out.dtype == BOOL:
        op = {"Mul": "And", "Add": "Or", "Min": "And", "Max": "Or"}.get(op, op)
    working = INT if out.dtype.kind in "iu" and out.dtype.itemsize < 4 else out.dtype
    return cast(elementwise(op, *(cast(as_node(x, out.dtype), working) for x in operands)), out.dtype)


def where(condition: Node, a: Any, b: Any, dtype: np.dtype[Any]) -> Node:
    return elementwise("Where", condition, as_node(a, dtype), as_node(b, dtype), dtype=dtype)


def compare(op: str, a: Any, b: Any) -> Node:
    """In the type that PyTorch promotes them to, where a number or a tensor with no axes yields to one with some."""
    floats = [x for x in (a, b) if isinstance(x, Node) and x.dtype.kind == "f"]
    common = INT if not (isinstance(a, float) or isinstance(b, float)) else np.dtype(np.float32)
    if floats:
        common = np.result_type(*(x.dtype for x in [x for x in floats if x.shape] or floats))
    return elementwise(op, as_node(a, common), as_node(b, common), dtype=BOOL)


def negated(condition: Node) -> Node:
    return elementwise("Xor", condition, literal(True))


def is_nan(x: Node) -> Node:
    return negated(compare("Equal", x, x))


def axes(x: Node, dim: int | Sequence[int] | None) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return [axis % len(x.shape) for axis in dims] if x.shape else []
