"""Collect a rollout with the present policy, learn from it, and throw it away."""

import sys
from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Annotated

import numpy as np

from rlexp.agents.agent import Agent, Context, Rollouts
from rlexp.agents.assessment import Assessment
from rlexp.agents.collector import Exploration
from rlexp.agents.exploration import EpsilonGreedy
from rlexp.agents.random_actions import RandomActions
from rlexp.agents.sequences import from_a_rollout
from rlexp.buffers import Rollout, Table
from rlexp.buffers.rollout import explained_variance
from rlexp.core.arrays import Array, to_host
from rlexp.core.checks import Fraction, PositiveCount, whole
from rlexp.core.errors import RunError
from rlexp.core.state import Saved
from rlexp.core.transitions import RolloutBatch, Step, Transitions
from rlexp.learners import OnPolicyLearner
from rlexp.nets.memory import memory_widths


class OnPolicyAgent(Agent):
    """Acting only samples. Values and log-probabilities are worked out together when the rollout is full."""

    saved = Saved(rollout="rollout", shuffle="_shuffle", fit="_fit", memories="_assessment")
    newer = ("memories",)
    buffer_type, steps_in_batches = Rollout, True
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
        epsilon: EpsilonGreedy = EpsilonGreedy(),  # noqa: B008 (it is frozen)
    ) -> None:
        super().__init__(learner, context, RolloutBatch, gamma, sde_sample_freq)
        self.rollout: Rollout = context.make_buffer(self._layout, n_steps, context.n_envs)
        self._gae_lambda, self._batch_size, self._n_epochs = gae_lambda, batch_size, n_epochs
        memories = {key: n for each in learner.networks.values() for key, n in memory_widths(each.module).items()}
        self._assessment = Assessment(self.rollout, learner, context.engine.device, memories)
        self._table = self._assessment.table
        if self.remembers:
            self._table.run_length = self.sequence_length = context.memory.in_a_rollout(n_steps, batch_size)
            self.updater.preprocess = partial(from_a_rollout, self._table.run_length)
        self.rows_per_update = self._table.minibatch_sizes(batch_size)[0]
        self._shuffle, self.steps_per_rollout = self._layout.rng, n_steps
        self._fit_is_new = False
        self._random = None if epsilon == EpsilonGreedy() else RandomActions(context, epsilon)
        if self._random is not None and self.network.module.exploration_noise(1) is not None:
            raise learner.refusal("learns from its policy's own samples", "Leave algo.exploration_* out.")

    def prepare(self) -> None:
        super().prepare()
        for phase in dict.fromkeys(self._epochs()):
            self._prepare_phase(phase, self._table, self._batch_size)
        state, engine = self.updater.state, self.context.engine
        self._assessment.prepare(state, engine, self._layout.gamma, self._gae_lambda)

    @property
    def needs_each_step(self) -> str | None:
        kind = type(self.rollout)
        return super().needs_each_step or (f"{kind.__name__}.add" if kind.add is not Rollout.add else None)

    def _collected_columns(self) -> tuple[Mapping[str, Array], bool]:
        return {name: x for name, x in self.rollout.columns.items() if name not in self.learner.columns}, True

    def _exploration(self) -> Exploration:
        return super()._exploration() if self._random is None else self._random.added_to(super()._exploration())

    def _choose(self, obs: np.ndarray) -> np.ndarray:
        chosen = super()._choose(obs)
        return chosen if self._random is None else self._random.choose(obs, lambda: chosen, self._rng)

    def _prepare_phase(self, phase: str, table: Table, batch_size: int | None) -> None:
        for size in table.minibatch_sizes(batch_size):
            self.updater.prepare(phase, table, {"index": np.zeros(size, np.int64)})

    def _epochs(self) -> list[str]:
        """The phase of each pass over a rollout."""
        return [self.learner.phase(epoch) for epoch in range(self._n_epochs)]

    @property
    def updates_per_step(self) -> float:
        return len(self._epochs()) * -(-self._table.size // self.rows_per_update) / self._table.size

    @property
    def rollout_complete(self) -> bool:
        return self.rollout.full

    def _store(self, rows: Transitions, step: Step) -> None:
        if self.obs_normalizer is not None:  # as the policy saw them, whatever the statistics become
            rows["obs"], rows["next_obs"] = step.rows_of(self._seen), self.obs_normalizer(step.next_obs)
        if self.reward_normalizer is not None:
            rows["reward"] = self.reward_normalizer(step.reward)
        if self.context.skips_rows:
            self.rollout.add_some(rows, step.rows_of(np.arange(self.context.n_envs)))
        else:
            self.rollout.add(rows)

    def collect(self, most: int) -> int:
        assert self.collector is not None
        count = min(most, self.rollout.n_steps - self.rollout.filled)
        self.collector.collect(self.rollout.filled, count)
        self.rollout.filled += count
        return count

    @property
    def most_planned(self) -> int:
        usual = type(self) is OnPolicyAgent and type(self.rollout) is Rollout and not self._finishes_pieces
        return sys.maxsize if usual and not (self.updater.can_halt or self._table.size % self.rows_per_update) else 0

    def plan(self, rollouts: int) -> Rollouts:
        assert self.collector is not None
        stepping, reports = self.collector.plan(rollouts * self.steps_per_rollout, self._collected_columns()[0])
        table, epochs, (times, steps) = self._table, self._epochs(), self._rollout_ends(rollouts)
        index = table.passes(rollouts * len(epochs), self._batch_size, self._shuffle)
        phases = [phase for phase in epochs for _ in range(table.size // self.rows_per_update)] * rollouts
        updates = self.updater.plan(
            phases, table.columns, index.reshape(rollouts, -1, self.rows_per_update), times, steps
        )
        self._fit_is_new = True
        return Rollouts([stepping], self._assessment.plan(times) + updates, reports)

    def learn(self) -> None:
        if self._finishes_pieces or type(self.rollout).flatten is not Rollout.flatten:
            self.rollout.replace(self._finished_pieces(self.rollout.flatten()))
        self._assessment()
        self._fit_is_new, self.rollout_steps = True, 0
        self._learn_from_table()
        self.rollout.reset()

    def _finished_pieces(self, rows: Transitions) -> Transitions:
        for index in rows.episode_rows():
            piece = self.learner.finish_piece(rows.select(index))
            if piece.size != len(index):
                raise RunError("finish_piece may change the rows of a rollout, but not their number.")
            for name, column in rows.items():
                column[index] = piece[name]
        return rows

    def _learn_from_table(self) -> None:
        self.updater.clear_halt()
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

    @property
    def _fit(self) -> list[np.ndarray]:
        """The returns and values of the latest rollout, until they are logged."""
        columns = self._table.columns
        return [to_host(columns[name])[self._table.order] for name in ("returns", "value") if self._fit_is_new]

    @_fit.setter
    def _fit(self, fit: list[np.ndarray]) -> None:
        self._fit_is_new = bool(fit)
        for name, values in zip(("returns", "value"), fit, strict=False):
            self._table.put(0, {name: values.reshape(self.context.n_envs, -1).T.ravel()})

    def metrics(self) -> dict[str, float]:
        explained = explained_variance(*self._fit) if self._fit_is_new else None
        self._fit = []
        metrics = super().metrics() | ({} if self._random is None else self._random.metrics())
        return metrics | ({} if explained is None else {"train/explained_variance": explained})
