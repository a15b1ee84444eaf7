"""The process that holds some of the environments for `env.vector=async`. It imports no PyTorch.

A request names a group of environments, a method and its arguments. The answer is (True, result), or
(False, error, traceback). Before it may come (None, sources), of the user's modules that the worker has just imported.
Actions and observations are not sent: they lie in memory that both sides share.
"""

import copyreg
import io
import os
import pickle
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np

from rlexp.core.env_spaces import Spaces
from rlexp.core.own_code import Imports
from rlexp.core.tree import Tree
from rlexp.envs.own_generators import OwnGenerators, seed_generators
from rlexp.envs.runner import READ_FROM_INFO, EnvRunner
from rlexp.envs.runners import Outcome, Runners, Starts, Totals

_SECONDS_BETWEEN_LOOKS = 1.0
NO_SEED = -1


def shared_rows(path: str, spaces: Spaces, count: int, mode: Any) -> np.ndarray:
    """For each environment: its action, its observation, and whether its own code is running.

    Where `next_seed` is given, the step that ends an episode may begin the next, whose observation is `first_obs`.
    """
    codecs: dict[str, Any] = {"action": spaces.action, "obs": spaces.observation, "first_obs": spaces.observation}
    fields: list[Any] = [(name, codec.dtype, (codec.width,)) for name, codec in codecs.items()]
    row = np.dtype([*fields, ("next_seed", np.int64), ("busy", bool)], align=True)
    return np.asarray(np.memmap(path, row, mode, shape=count))


class Group:
    """This process's share of a group. Its environments are numbered from 0."""

    runners: Runners | None = None

    def make(self, maker: bytes, render_mode: str | None, seeds: list[int], record: bool) -> tuple[Any, ...]:
        seed_generators(seeds[0])
        recipe = pickle.loads(maker)

        def make_one(i: int) -> EnvRunner:
            seed_generators(seeds[i])
            return recipe.runner(None if i else render_mode, record)

        self.runners = self._runners = Runners(recipe, (partial(make_one, i) for i in range(len(seeds))))
        self._seeds = not recipe.is_only_library_code  # which never draws from the global generators
        self._generators = [OwnGenerators() for _ in seeds] if self._seeds and len(seeds) > 1 else []
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        spaces, *others = self._runners.facts
        return spaces.describe(), *others

    def share(self, path: str, count: int, first: int) -> None:
        rows = shared_rows(path, self._runners.facts.spaces, count, "r+")[first : first + len(self._runners.each)]
        self._actions, self._obs, self._first_obs = (list(rows[name]) for name in ("action", "obs", "first_obs"))
        self._next_seeds, self._busy = rows["next_seed"], rows["busy"]

    def _play(self, i: int, seed: int | None, method: Any, *arguments: Any) -> Any:
        self._busy[i] = True
        if self._generators:
            self._generators[i].restore()
        if seed is not None and self._seeds:
            seed_generators(seed)
        result = method(*arguments)
        if self._generators:
            self._generators[i].save()
        self._busy[i] = False
        return result

    def reset(self, starts: Starts) -> None:
        for i, (seed, calls) in starts.items():
            self._play(i, seed, self._runners.each[i].reset, seed, self._obs[i], calls)

    def step(self, playing: Sequence[int], whole_infos: bool) -> tuple[list[Outcome], dict[int, Totals], list[int]]:
        """Also the totals of the episodes that ended, and who has begun the next. Each saves a round trip."""
        outcomes, totals, begun, each = [], {}, [], self._runners.each
        for i in playing:
            reward, terminated, truncated, info = self._play(i, None, each[i].step, self._actions[i], self._obs[i])
            info = dict(info) if whole_infos else {key: info[key] for key in READ_FROM_INFO if key in info}
            outcomes.append((reward, terminated, truncated, info))
            if terminated or truncated:
                totals[i], seed = self._runners.totals(i), self._next_seeds.item(i)
                if seed != NO_SEED and not each[i].listens:  # what it would be told depends on the others
                    self._play(i, seed, each[i].reset, seed, self._first_obs[i])
                    begun.append(i)
        return outcomes, totals, begun

    def replay(self, states: list[Tree]) -> list[bool]:
        saved = enumerate(zip(self._runners.each, states, strict=True))
        return [self._play(i, state["seed"], runner.replay, state, self._obs[i]) for i, (runner, state) in saved]

    def __getattr__(self, method: str) -> Any:
        return getattr(self.runners, method)


def serve(requests: IO[bytes], answers: IO[bytes], parent: int) -> None:
    """Until the other end closes."""
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _wake_politely()
    groups: dict[int, Group] = defaultdict(Group)
    imports = Imports()
    try:
        while True:
            group, method, arguments = pickle.load(requests)
            answer, news = _answer(groups[group], method, arguments), imports.news()
            answers.write(pickle.dumps((None, news)) + answer if news else answer)
            answers.flush()
    except (EOFError, pickle.UnpicklingError, BrokenPipeError):
        pass
    finally:
        for each in groups.values():
            if each.runners is not None:
                each.runners.close()


def _wake_politely() -> None:
    """A worker that took the run's core on waking would keep it from waking the others."""
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _answer(group: Group, method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        result = getattr(group, method)(*arguments)
        try:
            return _pickled((True, result))
        except Exception:  # an info may hold anything, such as a handle on the simulator
            if method != "step":
                raise
            outcomes = [(*rest, {k: v for k, v in info.items() if _travels(v)}) for *rest, info in result[0]]
            return _pickled((True, (outcomes, *result[1:])))
    except BaseException as error:  # `sys.exit` in a simulator is a failure too
        travels = isinstance(error, Exception) and _travels(error)
        sent = error if travels else RuntimeError(f"{type(error).__name__}: {error}")
        return pickle.dumps((False, sent, traceback.format_exc()))


def _pickled(value: Any) -> bytes:
    """NumPy's own way with a single number takes ten times as long, and MuJoCo's infos are full of them."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {np.float64: lambda x: (np.float64, (float(x),))}
    pickler.dump(value)
    return stream.getvalue()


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
