"""An `EnvRunner` in a process of its own.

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

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError
from rlexp.core.tree import Tree
from rlexp.envs.runner import PreResetCalls
from rlexp.envs.wrappers import Pitfall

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


class RemoteEnvRunner:
    """`send` starts a step and `step` waits for it, so that all environments work at once."""

    spaces: Spaces
    stages: list[str]
    pitfalls: list[Pitfall]

    def __init__(self, index: int, maker: bytes, render_mode: str | None, seed: int, record: bool) -> None:
        self._index = index
        self._close_by: float | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self.total_reward, self.length = 0.0, 0
        self.totals: dict[str, float] = {}
        self._write((sys.path, os.getpid()))
        self._write(("make", (maker, render_mode, seed, record)))

    def __str__(self) -> str:
        return f"the process of environment {self._index} (pid {self._process.pid})"

    def wait_until_made(self) -> None:
        description, self.stages, self.pitfalls = self._read()
        self.spaces = Spaces.from_description(description)

    def reset(self, seed: int, obs: np.ndarray, pre_reset_calls: PreResetCalls) -> None:
        obs[:] = self._call("reset", seed, pre_reset_calls)

    def send(self, action: np.ndarray) -> None:
        self._write(("step", (np.asarray(action, self.spaces.action.dtype).tobytes(),)))

    def step(self, action: np.ndarray, next_obs: np.ndarray) -> tuple[float, bool, bool, dict[str, Any]]:
        row, (reward, terminated, truncated), info, (self.total_reward, self.length, self.totals) = self._read()
        next_obs[:] = np.frombuffer(row, next_obs.dtype)
        return reward, terminated, truncated, info

    def state_dict(self) -> Tree:
        return self._call("state_dict")

    def replay(self, state: Tree, last_obs: np.ndarray) -> bool:
        return self._call("replay", state, last_obs)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._write((method, arguments))
        return self._read()

    def _write(self, message: Any) -> None:
        with suppress(OSError):  # a worker that has died is reported when its answer is due
            self._requests.write(pickle.dumps(message))
            self._requests.flush()

    def _read(self) -> Any:
        try:
            succeeded, result, *trace = pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            code = self._process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise BadEnvValueError(f"the process of environment {self._index} {how}") from None
        if not succeeded:
            raise result from WorkerTraceback(f"in the process of environment {self._index}\n{trace[0].rstrip()}")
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
