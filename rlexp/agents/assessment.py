"""From a full rollout to the table that is learned from, on the device that learns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlexp.agents.sequences import MEMORY
from rlexp.buffers import Rollout, Table
from rlexp.buffers.rollout import generalised_advantages
from rlexp.core.arrays import as_tensor, host_type, storage_device, to_host, write, write_later, zeros
from rlexp.core.transitions import Column, RolloutBatch, StepBatch
from rlexp.core.tree import Tree
from rlexp.engines import Engine, Tensors
from rlexp.engines.interleaving import Turns
from rlexp.learners import OnPolicyLearner, State
from rlexp.learners.intrinsic import RUNNING_SUM, Motivation
from rlexp.learners.parts import changes
from rlexp.nets.history import Recall

_EPISODE = "latest episode"
_LARGEST_CHUNK = 1024  # keeps the activations in a core's cache, and those of an image network small
_NUMBERS_IN_A_GPUS_CHUNK = 1 << 20  # of its observations


class Assessment:
    """`table` shares the rollout's memory, unless that is on the host and a GPU learns.

    With `memories`, the steps are gone through in order, and the table gets what each memory held before each of them.
    """

    def __init__(
        self, rollout: Rollout, learner: OnPolicyLearner, device: torch.device, memories: Mapping[str, int]
    ) -> None:
        place, self._shape = storage_device(device), (rollout.n_steps, rollout.n_envs)
        size, self._memories = rollout.n_steps * rollout.n_envs, memories
        flat = {name: x.reshape(size, *x.shape[2:]) for name, x in rollout.columns.items()}
        self._to_upload = flat if rollout.device != place else {}
        self._columns = flat | {name: zeros(x.shape, host_type(x), place) for name, x in self._to_upload.items()}
        self._recalled = {f"{MEMORY}.{name}": Column((width,)) for name, width in memories.items()}
        self._carried = {
            name: torch.zeros(rollout.n_envs, *x.shape, device=device) for name, x in self._recalled.items()
        }
        if memories:
            self._recalled["begins"] = Column()
            self._carried[_EPISODE] = torch.full((rollout.n_envs,), -1, device=device)
        self._learner, self._assessed = learner, ["value", "log_prob", "next_value"]
        self._motivation: Motivation | None = learner.motivation
        own = dict.fromkeys(("value", "log_prob", "advantage", "returns"), Column())
        if self._motivation is not None:
            self._assessed += self._motivation.assessed_columns
            own |= dict.fromkeys(self._motivation.batch_columns, Column())
            self._carried[RUNNING_SUM] = torch.zeros(rollout.n_envs, dtype=torch.float64, device=device)
        self._estimated = dict.fromkeys(["reward", "terminated", "truncated", *self._assessed, *own])
        del self._estimated["log_prob"]
        self.table = Table(size, own | self._recalled, place)
        self._columns |= {name: zeros((size,), np.float32, place) for name in self._assessed} | self.table.columns
        extras = [*learner.columns, *(RolloutBatch.OUTCOMES if learner.needs_next_obs else ())]
        self.table.columns |= {name: self._columns[name] for name in ("obs", "action", *extras)}
        self.table.order = np.arange(size).reshape(self._shape).T.ravel()  # one environment after another

    def prepare(self, state: State, engine: Engine, gamma: float, gae_lambda: float) -> None:
        learner, motivation = self._learner, self._motivation

        def assess(state: Tensors, rows: Tensors) -> tuple[Tensors, Tensors]:
            obs: Any = rows["obs"]
            if self._memories:
                begins = rows["episode_id"] != state[_EPISODE]
                obs = Recall(obs, {name: state[f"{MEMORY}.{name}"] * ~begins[:, None] for name in self._memories})
            with torch.no_grad():
                value, log_prob = learner.assess(state, obs, rows["action"])
                # The successor is seen with the memory of its own episode, and leaves no mark on it.
                next_obs: Any = Recall(rows["next_obs"], obs.after) if self._memories else rows["next_obs"]
                next_value = learner.assess(state, next_obs, rows["action"])[0]
            outputs = {"value": value.float(), "log_prob": log_prob.float(), "next_value": next_value.float()}
            changed: Tensors = {}
            if motivation is not None:
                steps = StepBatch(obs=rows["obs"], action=rows["action"], next_obs=rows["next_obs"])
                seen, bonuses = motivation.assess(state, steps)
                changed, outputs = changes(state, seen), outputs | bonuses
            if not self._memories:
                return changed, outputs
            before, after = ({f"{MEMORY}.{name}": x for name, x in each.items()} for each in (obs.before, obs.after))
            return changed | after | {_EPISODE: rows["episode_id"]}, outputs | before | {"begins": begins.float()}

        def estimate(columns: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
            after, reward = (
                (columns, columns["reward"]) if motivation is None else motivation.estimate(columns, gae_lambda)
            )
            advantage = generalised_advantages(columns | {"reward": reward}, gamma, gae_lambda)
            return changes(columns, after) | {"advantage": advantage, "returns": advantage + columns["value"]}, {}

        size, columns = self.table.size, self._columns
        most = max(_LARGEST_CHUNK, _NUMBERS_IN_A_GPUS_CHUNK // columns["obs"].shape[1] * bool(self.table.device))
        self._chunks = next(count for count in range(-(-size // most), size + 1) if size % count == 0)
        self._chunks = self._shape[0] if self._memories else self._chunks
        read = ("obs", "action", "next_obs", *(["episode_id"] if self._memories else []))
        rows, into = (
            {name: columns[name].reshape(self._chunks, -1, *columns[name].shape[1:]) for name in names}
            for names in (read, (*self._assessed, *self._recalled))
        )
        examples = {name: np.zeros(x.shape[1:], host_type(x)) for name, x in rows.items()}
        state = state | self._carried
        self._values, self._by_chunk = engine.compile("the value estimates", assess, state, examples), (rows, into)
        self._assess = self._values.scan(self._chunks, rows, into)
        by_step = {name: as_tensor(columns[name].reshape(self._shape)) for name in self._estimated}
        by_step |= {} if motivation is None else {key: state[key] for key in (RUNNING_SUM, *motivation.moments.keys)}
        self._estimate = engine.compile("the advantages", estimate, by_step, {}, light=True)

    def __call__(self) -> None:
        for name, values in self._to_upload.items():
            write_later(self._columns[name], slice(None), values)
        self._assess(0, self._chunks)
        self._estimate.run()

    def plan(self, times: np.ndarray) -> list[Turns]:
        """On a CPU, for the rollouts that end at `times`."""
        values = self._values.scan(len(times) * self._chunks, *self._by_chunk)
        return [Turns(values, times.repeat(self._chunks)), Turns(self._estimate.scan(len(times), {}, {}), times)]

    def state_dict(self) -> Tree:
        return {name: to_host(tensor) for name, tensor in self._carried.items()}

    def load_state_dict(self, state: Tree) -> None:
        for name, tensor in self._carried.items():
            write(tensor, ..., state[name])
