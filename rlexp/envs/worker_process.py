"""The run's end of the line to a worker.

The process is a fresh interpreter and not one of `multiprocessing`'s, which would run the user's script again.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np

from rlexp.core import own_code
from rlexp.core.errors import BadEnvValueError

_SECONDS_TO_CLOSE = 5.0

# Before any import that is slow or may print: signals meant for the run must not end the worker, since the run
# needs it to save, and the standard streams become the private channel. An environment's prints go to stderr.
_START = """\
import os, pickle, signal, sys
for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
    if hasattr(signal, name):
        signal.signal(getattr(signal, name), lambda *_: None)
requests, answers = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.stdout = sys.stderr
try:
    sys.path[:], parent = pickle.load(requests)
except EOFError:
    sys.exit()
from rlexp.envs.worker import serve
serve(requests, answers, parent)
"""


class WorkerTraceback(Exception):
    """Stands as the cause of an error from a worker, to show where it was raised."""


class WorkerProcess:
    def __init__(self) -> None:
        self._close_by: float | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._share, self._busy = range(1), np.zeros(1, bool)
        self._owes_an_answer = False
        self._write((sys.path, os.getpid()))

    def __str__(self) -> str:
        return f"{self._name} (pid {self._process.pid})"

    @property
    def _name(self) -> str:
        """After the environment that it is running, or else after all that it has."""
        first, *others = [i for i in self._share if self._busy[i]] or self._share
        return f"the process of environment{f's {first} to {others[-1]}' if others else f' {first}'}"

    def send(self, request: Any) -> None:
        if self._owes_an_answer:  # an evaluation gave up on it, and its next answer would be to the wrong request
            raise TimeoutError(f"{self} has not answered its last request")
        self._owes_an_answer = True
        self._write(request)

    def _write(self, message: Any) -> None:
        with suppress(OSError):  # a worker that has died is reported when its answer is due
            self._requests.write(pickle.dumps(message))
            self._requests.flush()

    def answer(self, share: range, busy: np.ndarray) -> Any:
        """`share` is its environments' numbers, and `busy` is each environment's flag in the shared memory."""
        self._share, self._busy = share, busy
        try:
            succeeded, result, *trace = pickle.load(self._answers)
            if succeeded is None:
                own_code.add(result)
                succeeded, result, *trace = pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            code = self._process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise BadEnvValueError(f"{self._name} {how}") from None
        self._owes_an_answer = False
        if not succeeded:
            raise result from WorkerTraceback(f"in {self._name}\n{trace[0].rstrip()}")
        return result

    def hang_up(self) -> None:
        """The worker then closes its environment and ends. Its time runs from now, so several share one wait."""
        self._close_by = self._close_by or monotonic() + _SECONDS_TO_CLOSE
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()

    def close(self) -> None:
        self.hang_up()
        assert self._close_by is not None
        try:
            self._process.wait(max(0.0, self._close_by - monotonic()))
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
