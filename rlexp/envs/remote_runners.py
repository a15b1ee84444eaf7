"""Gymnasium environments in worker processes, several to each, with the methods of `Runners`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import count, pairwise
from typing import Any

import numpy as np

from rlexp.core.cores import usable_cores
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError, RunError, os_errors_as
from rlexp.core.streams import derive_seed
from rlexp.core.tree import Tree
from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.runners import Facts, Outcome, Starts, Totals
from rlexp.envs.worker import NO_SEED, shared_rows
from rlexp.envs.worker_process import WorkerProcess


def worker_count(recipe: EnvRecipe, n_envs: int) -> int:
    return min(n_envs, usable_cores() if recipe.workers == "auto" else recipe.workers)


class Workers:
    """The processes. They can hold several groups of environments, such as training's and evaluation's."""

    def __init__(self, recipe: EnvRecipe, n_envs: int) -> None:
        wanted = worker_count(recipe, n_envs)
        with ExitStack() as opened, os_errors_as(RunError, f"Cannot start {wanted:,} processes", "Lower env.workers."):
            self.processes = [opened.enter_context(closing(WorkerProcess())) for _ in range(wanted)]
            self._opened, self.group_numbers = opened.pop_all(), count()

    def close(self) -> None:
        for process in self.processes:  # all at once, before any is waited for
            process.hang_up()
        self._opened.close()


class RemoteRunners:
    """Each worker has a run of neighbouring environments. They are closed with the workers."""

    def __init__(
        self,
        workers: Workers,
        recipe: EnvRecipe,
        n: int,
        seed: int,
        record: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._group, self._processes = next(workers.group_numbers), workers.processes[:n]
        ends = [n * k // len(self._processes) for k in range(len(self._processes) + 1)]
        self._shares = [range(*pair) for pair in pairwise(ends)]
        self._homes = [(k, i - share.start) for k, share in enumerate(self._shares) for i in share]
        self._busy, self._ended = np.zeros(n, bool), dict[int, Totals]()
        self._begun: set[int] = set()
        self._all = [range(len(share)) for share in self._shares]

        maker, seeds = recipe.for_another_process(), [derive_seed(seed, "worker", i) for i in range(n)]
        making = [(maker, None if s.start else render_mode, seeds[s.start : s.stop], record) for s in self._shares]
        try:
            description, *others = self._ask("make", dict(enumerate(making)))[0]
        except BadEnvValueError as error:
            raise RunError(f"While env={recipe.id} was being made, {error}. Try it with env.vector=sync.") from error
        self.facts = Facts(Spaces.from_description(description), *others)
        with ExitStack() as named:
            with os_errors_as(RunError, "Cannot share memory with the workers", "Set TMPDIR to a folder with room."):
                descriptor, path = tempfile.mkstemp(prefix="rlexp-rows-")
                named.callback(_forget, path)
                os.close(descriptor)
                rows = shared_rows(path, self.facts.spaces, n, "w+")
            self._ask("share", {k: (path, n, share.start) for k, share in enumerate(self._shares)})
        self._actions, self._obs, self._busy = rows["action"], rows["obs"], rows["busy"]
        self._first_obs, self._next_seeds = rows["first_obs"], rows["next_seed"]
        self._next_seeds[:] = NO_SEED

    def _ask(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """By worker. They all work at once."""
        for k, given in arguments.items():
            self._processes[k].send((self._group, method, given))
        return {k: self._processes[k].answer(self._shares[k], self._busy) for k in arguments}

    def _ask_all(self, method: str) -> list[Any]:
        return list(self._ask(method, dict.fromkeys(range(len(self._shares)), ())).values())

    def announce(self, i: int, seed: int) -> None:
        """When this environment's episode ends, `reset` will be given this seed. Its worker need not wait for that."""
        self._next_seeds[i] = seed

    def reset(self, starts: Starts, obs: np.ndarray) -> None:
        requests: dict[int, tuple[dict[int, Any]]] = {}
        for i, start in starts.items():
            if i not in self._begun:
                worker, own_number = self._homes[i]
                requests.setdefault(worker, ({},))[0][own_number] = start
        self._ask("reset", requests)
        for i in starts:
            obs[i] = self._first_obs[i] if i in self._begun else self._obs[i]
        self._begun.difference_update(starts)

    def step(
        self, playing: Sequence[int], actions: np.ndarray, next_obs: np.ndarray, whole_infos: bool = True
    ) -> list[Outcome]:
        """`playing` is in order."""
        requests: dict[int, tuple[Any, bool]] = {}
        if len(playing) == len(self._homes):
            requests = {worker: (own_numbers, whole_infos) for worker, own_numbers in enumerate(self._all)}
        else:
            for worker, own_number in map(self._homes.__getitem__, playing):
                requests.setdefault(worker, ([], whole_infos))[0].append(own_number)
        self._actions[:] = actions
        outcomes, self._ended = [], {}
        for worker, (own_outcomes, ended, begun) in self._ask("step", requests).items():
            outcomes += own_outcomes
            if ended:
                share = self._shares[worker]
                self._ended |= {share[i]: totals for i, totals in ended.items()}
                self._begun.update(share[i] for i in begun)
        next_obs[:] = self._obs
        return outcomes

    def totals(self, i: int) -> Totals:
        worker, own_number = self._homes[i]
        return self._ended.pop(i, None) or self._ask("totals", {worker: (own_number,)})[worker]

    def rewind(self) -> None:
        self._ask_all("rewind")

    def state_dict(self) -> list[Tree]:
        return [state for states in self._ask_all("state_dict") for state in states]

    def replay(self, states: list[Tree], last_obs: np.ndarray) -> list[bool]:
        self._obs[:] = last_obs
        answers = self._ask("replay", {k: (states[s.start : s.stop],) for k, s in enumerate(self._shares)})
        return [same for share in answers.values() for same in share]


def _forget(path: str) -> None:
    with suppress(OSError):  # the memory outlives its name
        os.unlink(path)
