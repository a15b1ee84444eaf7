"""The type of saved state, apart from `rlexp.core.state` so that an environment's process needs no PyTorch."""

from typing import Any

Tree = dict[str, Any]
"""Nested dictionaries and lists whose leaves are NumPy arrays or JSON values."""
