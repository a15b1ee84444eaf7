"""Giving up on an environment that keeps a signalled run from reaching the point where it saves."""

import signal
import traceback
from time import monotonic
from types import FrameType
from typing import Any, Self

from rlexp.envs.player import Player
from rlexp.envs.remote import RemotePlayer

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

    def __enter__(self) -> Self:
        return self

    def start(self) -> None:
        if self._seconds is not None and hasattr(signal, "setitimer"):
            self._previous = signal.signal(signal.SIGALRM, self._look) or signal.SIG_DFL
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LOOKS)

    def _look(self, number: int, frame: FrameType | None) -> None:
        assert self._seconds is not None
        calls = [call for call, _ in traceback.walk_stack(frame) if _is_a_players(call)]
        if not calls or calls[-1] is not self._call:
            self._call, self._first_seen = calls[-1] if calls else None, monotonic()
        elif monotonic() - self._first_seen >= self._seconds:
            self._stop()
            raise EnvStuck(f"{calls[-1].f_locals['self']} did not answer within {self._seconds:g} s")

    def _stop(self) -> None:
        if self._previous is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, self._previous)
        self._previous = self._call = None

    def __exit__(self, *exception: object) -> None:
        self._stop()


def _is_a_players(call: FrameType) -> bool:
    return isinstance(call.f_locals.get("self"), Player | RemotePlayer)
