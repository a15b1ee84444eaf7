"""Running the user's code undisturbed and unheard, and finding its line, which is what a message should name."""

import builtins
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any

import torch

from rlexp.engines.program import Function, Tensors

_LIBRARIES = {"rlexp", "torch", "numpy", "gymnasium", "sympy", "mpmath", *sys.stdlib_module_names}


@cache
def is_users(module: str | None) -> bool:
    """Of a module's name."""
    return module is not None and module.partition(".")[0] not in _LIBRARIES and "namedtuple_" not in module


def call(function: Function, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
    """The search for a line ends here. The backward pass stays on this thread, where it can be watched."""
    with torch.autograd.set_multithreading_enabled(False):
        return function(dict(state), dict(inputs))


def is_users_frame(frame: FrameType) -> bool:
    """A mode that watches operations, such as a profiler's, is not part of the function."""
    return is_users(frame.f_globals.get("__name__")) and not frame.f_code.co_name.startswith("__torch_")


def is_installed(code: CodeType) -> bool:
    """It is watched like the user's own code, but a line in it would tell them less."""
    return "site-packages" in code.co_filename


def place_in(code: CodeType, line: int | None) -> str:
    return f"{code.co_filename.removeprefix(os.getcwd() + os.sep)}:{line}"


def line_of(frame: FrameType) -> str:
    return place_in(frame.f_code, frame.f_lineno)


def user_line() -> str:
    """The innermost one inside `call`, as `file:number`, or nothing."""
    frame: FrameType | None = sys._getframe(1)
    line = ""
    while frame is not None and frame.f_code is not call.__code__:
        if is_users_frame(frame):
            if not is_installed(frame.f_code):
                return line_of(frame)
            line = line or line_of(frame)
        frame = frame.f_back
    return line


class Lines:
    """The line of each operation as it runs. One of the backward pass takes that of the operation that it undoes."""

    def __init__(self) -> None:
        self._forward: dict[int, str] = {}

    def now(self) -> str:
        if (undone := torch._C._current_autograd_node()) is not None:
            return self._forward.get(undone._sequence_nr()) or user_line()
        line = user_line()
        self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        return line


def at(what: str, line: str) -> str:
    return f"{what} at {line}" if line else what


@contextmanager
def muted() -> Iterator[list[str]]:
    """The user's `print`, logging and `breakpoint()` do nothing but add their lines to the list. No debugger stops."""
    spoken: list[str] = []

    def unless_users(speak: Callable[..., Any], depth: int) -> Callable[..., None]:
        def instead(*words: Any, **options: Any) -> None:
            if is_users_frame(caller := sys._getframe(depth)):
                spoken.append(line_of(caller))
            else:
                speak(*words, **options)

        return instead

    with ExitStack() as stack:
        for owner, name, depth in ((builtins, "print", 1), (sys, "breakpointhook", 1), (logging.Logger, "_log", 2)):
            stack.callback(setattr, owner, name, speak := getattr(owner, name))
            setattr(owner, name, unless_users(speak, depth))
        stack.callback(sys.settrace, sys.gettrace())
        sys.settrace(None)
        yield spoken


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
