"""The process that holds one environment for `env.vector=async`. It imports no PyTorch.

It answers each request, a method's name and arguments, with (True, result) or (False, error, traceback).
"""

import os
import pickle
import random
import sys
import threading
import time
import traceback
from typing import IO, Any

import numpy as np

from rlexp.core.tree import Tree
from rlexp.envs.runner import EnvRunner, PreResetCalls

_SECONDS_BETWEEN_LOOKS = 1.0


class Worker:
    runner: EnvRunner | None = None

    def make(self, maker: bytes, render_mode: str | None, seed: int, record: bool) -> tuple[Any, ...]:
        _seed_globals(seed)
        recipe = pickle.loads(maker)
        self.runner = self._runner = recipe.runner(render_mode, record)
        self._row = self._runner.spaces.observation.rows(1)[0]
        return self._runner.spaces.describe(), self._runner.stages, recipe.pitfalls(self._runner.env)

    def reset(self, seed: int, pre_reset_calls: PreResetCalls) -> np.ndarray:
        _seed_globals(seed)
        self._runner.reset(seed, self._row, pre_reset_calls)
        return self._row

    def step(self, action: bytes) -> tuple[Any, ...]:
        """Rows go as bytes, which pickle many times faster than arrays."""
        runner = self._runner
        *outcome, info = runner.step(np.frombuffer(action, runner.spaces.action.dtype), self._row)
        return self._row.tobytes(), outcome, info, (runner.total_reward, runner.length, runner.totals)

    def state_dict(self) -> Tree:
        return self._runner.state_dict()

    def replay(self, state: Tree, last_obs: np.ndarray) -> bool:
        _seed_globals(state["seed"])
        return self._runner.replay(state, last_obs)


def _seed_globals(seed: int) -> None:
    """The process is this environment's alone, so even one that draws from global generators is repeatable."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def serve(requests: IO[bytes], answers: IO[bytes], parent: int) -> None:
    """Until the other end closes."""
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    worker = Worker()
    try:
        while True:
            method, arguments = pickle.load(requests)
            answers.write(_answer(worker, method, arguments))
            answers.flush()
    except (EOFError, pickle.UnpicklingError, BrokenPipeError):
        pass
    finally:
        if worker.runner is not None:
            worker.runner.close()


def _answer(worker: Worker, method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        result = getattr(worker, method)(*arguments)
        try:
            return pickle.dumps((True, result))
        except Exception:  # an info may hold anything, such as a handle on the simulator
            if method != "step":
                raise
            row, outcome, info, progress = result
            return pickle.dumps((True, (row, outcome, {k: v for k, v in info.items() if _travels(v)}, progress)))
    except BaseException as error:  # `sys.exit` in a simulator is a failure too
        travels = isinstance(error, Exception) and _travels(error)
        sent = error if travels else RuntimeError(f"{type(error).__name__}: {error}")
        return pickle.dumps((False, sent, traceback.format_exc()))


def _travels(value: Any) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True


def _end_with(parent: int) -> None:
    """A killed run closes the pipes, which an environment that is stuck in a step would never notice."""
    first = os.getppid()  # on Windows a launcher stands in between, and the id never changes
    while os.getppid() == (parent if os.name == "posix" else first):
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    time.sleep(_SECONDS_BETWEEN_LOOKS)  # time to close properly
    os._exit(1)
