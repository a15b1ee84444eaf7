"""Engines take a function of tensors and return a fast way to call it again and again."""

from rlexp.engines.choice import Engine, EngineName
from rlexp.engines.program import CaptureError, Function, Program, Tensors

__all__ = ["CaptureError", "Engine", "EngineName", "Function", "Program", "Tensors"]
