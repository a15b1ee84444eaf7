"""Collect a rollout with the present policy, learn from it, and throw it away."""

from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

import numpy as np
from torch import Tensor

from rlexp.agents.agent import Agent, Context
from rlexp.agents.chunked import ChunkedFunction
from rlexp.buffers import Rollout, Table
from rlexp.buffers.rollout import advantages, explained_variance
from rlexp.core.checks import Fraction, PositiveCount, whole
from rlexp.core.errors import RunError
from rlexp.core.state import Saved
from rlexp.core.transitions import Column, RolloutBatch, Step, Transitions
from rlexp.engines import Tensors
from rlexp.learners import OnPolicyLearner, State


class OnPolicyAgent(Agent):
    """Acting only samples. Values and log-probabilities are worked out together when the rollout is full."""

    saved = Saved(rollout="rollout", shuffle="_shuffle", fit="_fit")
    buffer_type = Rollout
    learner: OnPolicyLearner

    def __init__(
        self,
        learner: OnPolicyLearner,
        context: Context,
        *,
        gamma: Fraction,
        gae_lambda: Fraction = 1.0,
        n_steps: PositiveCount,
        batch_size: PositiveCount | None = None,
        n_epochs: PositiveCount = 1,
        sde_sample_freq: Annotated[int, whole(-1)] = -1,
    ) -> None:
        super().__init__(learner, context, RolloutBatch, gamma, sde_sample_freq)
        self.rollout: Rollout = context.make_buffer(self._layout, n_steps, context.n_envs)
        self._gae_lambda, self._batch_size, self._n_epochs = gae_lambda, batch_size, n_epochs
        self._columns = {name: self._layout.columns[name] for name in ("obs", "action", *learner.columns)}
        self._columns |= dict.fromkeys(("value", "log_prob", "advantage", "returns"), Column())
        device = context.engine.device
        self._table = Table(n_steps * context.n_envs, self._columns, None if device.type == "cpu" else device)
        self.rows_per_update = self._table.minibatch_sizes(batch_size)[0]
        self._shuffle = self._layout.rng
        self._fit: list[np.ndarray] = []  # returns and values of the latest rollout, until they are logged

    def prepare(self) -> None:
        super().prepare()
        for phase in dict.fromkeys(self._epochs()):
            self._prepare_phase(phase, self._table, self._batch_size)
        obs, action = self.context.spaces.observation.rows(1), self.context.spaces.action.rows(1)
        example = {"obs": obs, "action": action, "next_obs": obs}
        state, engine, rows = self.updater.state, self.context.engine, self._table.size
        self._assess = ChunkedFunction("the value estimates", self._assessment, state, engine, example, rows)

    def _prepare_phase(self, phase: str, table: Table, batch_size: int | None) -> None:
        for size in table.minibatch_sizes(batch_size):
            self.updater.prepare(phase, table, {"index": np.zeros(size, np.int64)})

    def _epochs(self) -> list[str]:
        """The phase of each pass over a rollout."""
        return [self.learner.phase(epoch) for epoch in range(self._n_epochs)]

    def _assessment(self, state: State, rows: Tensors) -> Sequence[Tensor]:
        value, log_prob = self.learner.assess(state, rows["obs"], rows["action"])
        return value, log_prob, self.learner.assess(state, rows["next_obs"], rows["action"])[0]

    @property
    def updates_per_step(self) -> float:
        return len(self._epochs()) * -(-self._table.size // self.rows_per_update) / self._table.size

    @property
    def rollout_complete(self) -> bool:
        return self.rollout.full

    def _store(self, rows: Transitions, step: Step) -> None:
        if self.obs_normalizer is not None:  # as the policy saw them, whatever the statistics become
            rows["obs"], rows["next_obs"] = self._seen, self.obs_normalizer(step.next_obs)
        if self.reward_normalizer is not None:
            rows["reward"] = self.reward_normalizer(step.reward)
        self.rollout.add(rows)

    def learn(self) -> None:
        self._learn_from(self._finish_rollout())

    def _finish_rollout(self) -> Transitions:
        rows = self.rollout.flatten()
        self.rollout.reset()
        self.rollout_steps = 0
        for index in rows.episode_rows() if self._finishes_pieces else ():
            piece = self.learner.finish_piece(rows.select(index))
            if piece.size != len(index):
                raise RunError("finish_piece may change the rows of a rollout, but not their number.")
            for name, column in rows.items():
                column[index] = piece[name]
        value, log_prob, next_value = self._assess(rows)
        advantage = advantages(rows, value, next_value, self.context.n_envs, self._layout.gamma, self._gae_lambda)
        rows.update(value=value, log_prob=log_prob, advantage=advantage, returns=advantage + value)
        self._fit = [rows["returns"], value]
        return Transitions({name: rows[name] for name in self._columns})

    def _learn_from(self, rows: Transitions) -> None:
        self.updater.clear_halt()
        self._table.put(0, rows)
        self._make_passes(self._epochs(), self._table, self._batch_size)

    def _make_passes(self, phases: list[str], table: Table, batch_size: int | None) -> None:
        """One pass over `table` in each of `phases`, until the learner halts."""
        updater = self.updater
        if not updater.can_halt:
            for phase, passes in groupby(phases):
                in_all = (draws for _ in passes for draws in table.minibatches(batch_size, self._shuffle))
                updater.run_many(phase, table, in_all)
            return
        for done, phase in enumerate(phases):
            if done and updater.halted:
                return
            batches = table.minibatches(batch_size, self._shuffle)
            if table.device is not None:  # the flag is not read within a pass: updates after a halt discard themselves
                updater.run_many(phase, table, batches)
                continue
            for draws in batches:
                updater.run(phase, table, draws)
                if updater.halted:
                    return

    def abandon_episodes(self, env_indices: list[int]) -> None:
        super().abandon_episodes(env_indices)
        self.rollout.cut_short(env_indices)

    def metrics(self) -> dict[str, float]:
        explained = explained_variance(*self._fit) if self._fit else None
        self._fit = []
        return super().metrics() | ({} if explained is None else {"train/explained_variance": explained})
