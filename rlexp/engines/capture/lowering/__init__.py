"""PyTorch's operations in terms of the graph's.

A rule gets the shape and type of the real result, then the operation's arguments with each tensor replaced by
its node. The tracer reshapes and casts what the rule returns. An operation with no rule, or whose rule raises
`Unsupported`, goes through a definition in simpler ones: that in `definitions`, or PyTorch's own.
"""

from rlexp.engines.capture.lowering import arithmetic, indexing, layout, products, reductions, windows  # noqa: F401
from rlexp.engines.capture.lowering.rules import RULES, Result, Unsupported

__all__ = ["RULES", "Result", "Unsupported"]
