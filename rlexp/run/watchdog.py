"""Giving up on an environment that keeps a signalled run from reaching the point where it saves."""

import signal
import traceback
from time import monotonic
from types import FrameType
from typing import Any

from rlexp.envs.native_batch import NativeBatch
from rlexp.envs.runner import EnvRunner
from rlexp.envs.worker_process import WorkerProcess

_SECONDS_BETWEEN_LOOKS = 0.5


class EnvStuck(BaseException):
    """Raised inside the environment's own code, which must not take it for an error to handle."""


class Watchdog:
    """Once started, it looks at the call stack now and then, so it costs a step nothing.

    Only a call into an environment is timed. Updates and a save may rightly take much longer.
    """

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._previous: Any = None
        self._call: FrameType | None = None
        self._first_seen = 0.0

    def start(self) -> None:
        if self._seconds is not None and hasattr(signal, "setitimer"):
            self._previous = signal.signal(signal.SIGALRM, self._look) or signal.SIG_DFL
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LOOKS)

    def _look(self, number: int, frame: FrameType | None) -> None:
        assert self._seconds is not None
        calls = [call for call, _ in traceback.walk_stack(frame) if _is_into_an_env(call)]
        if not calls or calls[-1] is not self._call:
            self._call, self._first_seen = calls[-1] if calls else None, monotonic()
        elif monotonic() - self._first_seen >= self._seconds:
            self.close()
            raise EnvStuck(f"{calls[-1].f_locals['self']} did not answer within {self._seconds:g} s")

    def close(self) -> None:
        if self._previous is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, self._previous)
        self._previous = self._call = None


def _is_into_an_env(call: FrameType) -> bool:
    return isinstance(call.f_locals.get("self"), EnvRunner | WorkerProcess | NativeBatch)
