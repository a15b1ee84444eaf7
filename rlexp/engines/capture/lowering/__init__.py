"""PyTorch's operations in terms of ONNX's.

A rule gets the shape and type of the real result, then the operation's arguments with each tensor replaced by
its node. The tracer reshapes and casts what the rule returns. An operation with no rule, or whose rule raises
`Unsupported`, goes through PyTorch's decomposition into simpler ones.
"""

from rlexp.engines.capture.lowering import arithmetic, indexing, layout, reductions  # noqa: F401 (they fill RULES)
from rlexp.engines.capture.lowering.rules import FILLED_LIKE, RULES, Result, Unsupported

__all__ = ["FILLED_LIKE", "RULES", "Result", "Unsupported"]
