"""Turning a signal into a flag, so that the run can stop between two steps and save."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGHUP")
_ECHO_SECONDS = 0.05


class StopSignals:
    second_interrupt: Any = signal.default_int_handler
    """What a second Ctrl-C does. The command line makes it end the process, even in the middle of a write."""

    def __init__(self, on_first: Callable[[], None] = lambda: None) -> None:
        self.received = 0
        self._on_first = on_first
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name) and not _under_nohup(name)]
            self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            self.received = number
            time.sleep(_ECHO_SECONDS)  # `timeout` and some launchers deliver one Ctrl-C twice
            signal.signal(signal.SIGINT, StopSignals.second_interrupt)
            with contextlib.suppress(OSError):  # not `print`, which the interrupted code may be inside
                os.write(2, b"\nSaving the run. Press Ctrl-C again to leave at once.\n")
            self._on_first()

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _under_nohup(name: str) -> bool:
    return name == "SIGHUP" and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
