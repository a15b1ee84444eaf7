"""Collect a few steps into a replay buffer, then learn from rows drawn from it."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any

import numpy as np
import torch

from rlexp.agents.agent import Agent, Context, Rollouts
from rlexp.agents.collector import Exploration, steps_in_memory
from rlexp.agents.exploration import ActionNoise, EpsilonGreedy, NoiseHolds, NoiseSettings
from rlexp.agents.offline import Pretraining, PretrainingBudget
from rlexp.agents.random_actions import RandomActions
from rlexp.agents.sequences import MEMORY, from_replay, require_whole_sequences
from rlexp.buffers import Replay, Table
from rlexp.buffers.mixture import Mixture
from rlexp.buffers.replay import vector_steps
from rlexp.buffers.table import Windows
from rlexp.core.arrays import Array
from rlexp.core.checks import Count, Fraction, Positive, PositiveCount, whole
from rlexp.core.errors import RequestError
from rlexp.core.normalizer import BoundedReturns, standardise
from rlexp.core.progress import Every
from rlexp.core.state import Saved, Tree
from rlexp.core.transitions import ReplayBatch, Step, Transitions
from rlexp.engines import Program, Tensors
from rlexp.engines.interleaving import Turns
from rlexp.learners import Learner
from rlexp.learners.parts import changes

log = logging.getLogger(__name__)


class OffPolicyAgent(Agent):
    saved = Saved(
        rollout_episodes="_rollout_episodes",
        refresh="_refresh",
        noise="_noise",
        refilled_at="_refilled_at",
        unstored="_unstored",
        pretraining="_pretraining",
        skipped_rows="_skipped_rows",
    )
    newer = ("pretraining", "skipped_rows")
    buffer_type, steps_in_batches = Replay, True

    def __init__(
        self,
        learner: Learner,
        context: Context,
        epsilon: EpsilonGreedy,
        *,
        gamma: Fraction,
        batch_size: PositiveCount,
        train_freq: PositiveCount | None,
        episodes_per_rollout: PositiveCount | None,
        gradient_steps: Annotated[int, whole(-1)],
        learning_starts: Count,
        warmup_steps: Count | None,
        noise: NoiseSettings | None = None,
        sde_sample_freq: Annotated[int, whole(-1)] = -1,
        use_sde_at_warmup: bool = False,
        pretrain: PretrainingBudget | None = None,
        longest_noise_hold: PositiveCount = 1,
        return_bound: Positive | None = None,
    ) -> None:
        super().__init__(learner, context, ReplayBatch, gamma, sde_sample_freq)
        if self.remembers:
            windows = Windows(*context.memory.in_replay(batch_size), *self._memory.shape)
            self._layout = replace(self._layout, windows=windows)
            self.sequence_length = self.updater.rows_per_draw = windows.length
        self.buffer: Replay = context.make_buffer(self._layout)
        if self.remembers:
            require_whole_sequences(learner, self.buffer, self._finishes_pieces)
        if self.buffer.n_step > 1 and learner.one_step_only:
            raise RequestError(f"buffer.n_step must be 1 here: {learner.one_step_only}.")
        if learner.needs_next_action and self.buffer.capacity <= context.n_envs:
            raise RequestError("Next actions need a buffer.capacity above env.n_envs.")
        self.rows_per_update, self._gradient_steps = batch_size, gradient_steps
        self._train_freq, self._episodes_per_rollout = self._rollout_length(train_freq, episodes_per_rollout)
        self._learning_starts, self.waits_for_episodes = learning_starts, self._episodes_per_rollout > 0
        self.steps_per_rollout = 0 if self.waits_for_episodes else self._train_freq
        self._refresh = Every(learner.refresh_interval)
        self._rollout_episodes = self._refilled_at = self._skipped_rows = 0
        self._unstored: list[Mapping[str, np.ndarray]] = []  # waiting for `finish_piece`
        if return_bound is not None:
            if context.normalize_reward:
                raise RequestError("algo.return_bound scales the rewards already. Set env.normalize_reward=false.")
            self.reward_normalizer = BoundedReturns(context.n_envs, gamma, return_bound)
        self._source: Replay | Mixture = self.buffer
        self._pretraining = None
        if context.load_dataset is not None:
            self._pretraining = Pretraining(self, self._layout, self.buffer, pretrain or PretrainingBudget())
            self.stages, self._source = self._pretraining.stages, self._pretraining.source
            self._reward_factor = self._pretraining.reward_factor
        if self._statistics() or self._reward_factor != 1:  # rows are stored raw, and scaled when drawn
            self.updater.extra_inputs, self.updater.preprocess = self._statistics, self._normalised
        if self.remembers:
            self.updater.preprocess = self._as_sequences

        self._warmup_steps = warmup_steps if warmup_steps is not None else 0 if self.stages else learning_starts
        self._noise = None
        if noise is not None and noise.type not in (None, "none"):
            self._noise = ActionNoise(noise, context.n_envs, context.spaces.action.width)
        policy_at_warmup = use_sde_at_warmup and self.network.module.holds_noise
        self._random = RandomActions(context, epsilon, self._noise, 0 if policy_at_warmup else self._warmup_steps)
        self._noise_holds = NoiseHolds(longest_noise_hold, context.seed) if longest_noise_hold > 1 else None

    @property
    def _draws_per_update(self) -> int:
        return self.rows_per_update // self.sequence_length

    def _updates_after(self, collected: int) -> int:
        return collected if self._gradient_steps < 0 else self._gradient_steps

    def _as_sequences(self, columns: Tensors, inputs: Tensors) -> Tensors:
        assert self._layout.windows is not None
        return from_replay(self._layout.windows.burn_in, self._normalised(columns, inputs))

    def _rollout_length(self, steps: int | None, episodes: int | None) -> tuple[int, int]:
        if steps is None and episodes is None:
            raise RequestError("A rollout needs a length. Set algo.train_freq or algo.episodes_per_rollout.")
        if steps is not None and episodes is not None:
            log.warning(
                "algo.train_freq and algo.episodes_per_rollout are both set, so a rollout lasts until both are met. "
                "Set one of them to null."
            )
        return steps or 0, episodes or 0

    def prepare(self) -> None:
        super().prepare()
        learner, engine, state = self.learner, self.context.engine, self.updater.state
        if self.collector is not None:  # the statistics are on the device, where an update can read them
            state |= {name: self.collector.state[name] for name in self._statistics()}
            self.updater.extra_inputs = dict
            if self.buffer.is_plain:
                self.updater.preprocess = self._completed
        for phase in learner.phases:
            self.updater.prepare(phase, self._source, self._source.blank_draws(self._draws_per_update))
        if self._pretraining is not None:
            self._pretraining.prepare()
        if learner.refresh_interval:
            self._refresher = engine.compile("the target update", self._refresh_function, state, {}, light=True)
        if learner.tracks_steps:
            n_envs = self.context.n_envs
            obs, blank = self.context.spaces.observation.rows(n_envs), np.zeros(n_envs, np.float32)
            inputs = {"obs": obs, "next_obs": obs, "reward": blank, "terminated": blank, "greedy": blank}
            inputs["steps"] = np.zeros((), np.float32)
            self._tracker: Program = engine.compile("the step tracker", self._track_function, state, inputs, light=True)

    @property
    def needs_each_step(self) -> str | None:
        return super().needs_each_step or (
            f"{type(self.learner).__name__}.track" if self.learner.tracks_steps else None
        )

    def _collected_columns(self) -> tuple[Mapping[str, Array], bool]:
        layout, n = self._layout, self.context.n_envs
        length = steps_in_memory(n * layout.row_bytes)
        self._fresh = Table(length * n, layout.columns, layout.collected_on).columns
        by_step = {name: x.reshape(length, n, *x.shape[1:]) for name, x in self._fresh.items()}
        return {name: x for name, x in by_step.items() if name not in layout.extras}, False

    def _exploration(self) -> Exploration:
        return self._random.added_to(super()._exploration())

    def collect(self, most: int) -> int:
        assert self.collector is not None
        n, start = self.context.n_envs, self.collector.unread.stop
        # A step ends at most one episode in each environment.
        wanted = max(
            self._train_freq - self.rollout_steps, -((self._rollout_episodes - self._episodes_per_rollout) // n), 1
        )
        if wanted > 1 and self._refresh.interval:
            wanted = min(wanted, max(1, math.ceil((self._refresh.next_mark - self.progress.steps) / n)))
        count = min(most, wanted, self.collector.length - start)
        self.collector.collect(start, count)
        return count

    def keep(self, count: int) -> None:
        super().keep(count)
        assert self.collector is not None
        n, end = self.context.n_envs, self.collector.unread.stop
        latest = slice((end - count) * n, end * n)
        rows = {name: column[latest] for name, column in self._fresh.items()}
        if self._finishes_pieces:
            self._unstored += vector_steps(rows, n)
        else:
            self.buffer.add_steps(rows, n)
        if self._refresh.due(self.progress.steps):
            self._refresher.run()

    @property
    def most_planned(self) -> int:
        usual = type(self) is OffPolicyAgent and self._source.is_plain and not self._finishes_pieces
        learns = self._gradient_steps and self.progress.steps >= self._refilled_at + self._learning_starts
        rows = self.steps_per_rollout * self.context.n_envs
        return self.buffer.room // rows if usual and learns and rows else 0

    def plan(self, rollouts: int) -> Rollouts:
        assert self.collector is not None
        n, count, buffer = self.context.n_envs, rollouts * self.steps_per_rollout, self.buffer
        each, calls = self._updates_after(self.steps_per_rollout * n), self.updater.calls
        times, steps = self._rollout_ends(rollouts)
        index = buffer.draw_ahead(buffer.added + steps - self.progress.steps, each, self.rows_per_update)
        phases = [*map(self.learner.phase, range(calls, calls + rollouts * each))]
        columns = {name: buffer.columns[name] for name in ("obs", "action", "reward", "next_obs", "terminated")}

        fresh = {name: x.reshape(count, n, *x.shape[1:]) for name, x in buffer.reserve(count * n).items()}
        stepping, reports = self.collector.plan(count, fresh)
        due = self._refresh.all_due(self.progress.steps + n, n, count)
        refreshing = [Turns(self._refresher.scan(len(due), {}, {}), np.array(due))] if due else []
        return Rollouts([stepping, *refreshing], self.updater.plan(phases, columns, index, times, steps), reports)

    def _completed(self, columns: Tensors, inputs: Tensors) -> Tensors:
        """A planned batch is only picked from the buffer, which has no column of discounts."""
        gamma = self._layout.gamma
        return self._normalised(columns | {"discount": gamma - gamma * columns["terminated"]}, inputs)

    def count_episodes(self, count: int) -> None:
        self._rollout_episodes += count

    @property
    def warming_up(self) -> bool:  # type: ignore[override]
        return self.progress.steps < self._warmup_steps

    @property
    def updates_per_step(self) -> float | None:
        if self._gradient_steps < 0:
            return 1.0
        return None if self._episodes_per_rollout else self._gradient_steps / (self._train_freq * self.context.n_envs)

    @property
    def rollout_complete(self) -> bool:
        return self.rollout_steps >= self._train_freq and self._rollout_episodes >= self._episodes_per_rollout

    def _choose(self, obs: np.ndarray) -> np.ndarray:
        if not self.remembers:
            return self._random.choose(obs, lambda: Agent._choose(self, obs), self._rng)
        # A memory must see every observation, also where the policy's choice is not taken.
        self._memory_before, chosen = self._memory.copy(), super()._choose(obs)
        return self._random.choose(obs, lambda: chosen, self._rng)

    def _store(self, rows: Transitions, step: Step) -> None:
        if self.remembers:
            rows[MEMORY] = self._memory_before
        if self._finishes_pieces:
            self._unstored.append(rows)
        else:
            self.buffer.add(rows)
        self._skipped_rows += self.context.n_envs - len(step.reward)
        if step.finished and self._noise is not None:
            self._noise.restart([episode.env_index for episode in step.finished])
        if self.learner.tracks_steps and self._random.greedy.any():
            self._track(step)
        if self._refresh.due(self.progress.steps):
            self._refresher.run()

    def _track(self, step: Step) -> None:
        inputs = self._tracker.inputs
        inputs["obs"][...], inputs["terminated"][...] = self._seen, step.terminated
        inputs["next_obs"][...] = self.obs_normalizer(step.next_obs) if self.obs_normalizer else step.next_obs
        inputs["reward"][...] = self.reward_normalizer(step.reward) if self.reward_normalizer else step.reward
        inputs["greedy"][...], inputs["steps"][...] = self._random.greedy, self.progress.steps
        self._tracker.run()

    def learn(self) -> None:
        collected = self.rollout_steps * self.context.n_envs - self._skipped_rows
        self.rollout_steps = self._rollout_episodes = self._skipped_rows = 0
        if self._unstored:
            for piece in Transitions.join(self._unstored).split_by_episode():
                self.buffer.extend(self.learner.finish_piece(piece))
            self._unstored = []
        if self.progress.steps <= self._refilled_at + self._learning_starts or not self.buffer.can_draw:
            return
        updater, buffer, remaining = self.updater, self._source, self.progress.remaining
        count = self._updates_after(collected)
        if count == 1:  # grouping would cost a small update a few percent
            updater.run(self.learner.phase(updater.calls), buffer, buffer.draw(self._draws_per_update, remaining))
            return
        for phase, alike in groupby(map(self.learner.phase, range(updater.calls, updater.calls + count))):
            updater.run_many(phase, buffer, (buffer.draw(self._draws_per_update, remaining) for _ in alike))

    def _refresh_function(self, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        return changes(state, self.learner.refresh(dict(state))), {}

    def _track_function(self, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        with torch.no_grad():
            return changes(state, self.learner.track(dict(state), inputs)), {}

    def _statistics(self) -> dict[str, Any]:
        statistics: dict[str, Any] = {}
        if (obs := self.obs_normalizer) is not None:
            statistics |= {"obs_shift": obs.shift, "obs_scale": obs.scale, "obs_limit": obs.limit}
        if self.reward_normalizer is not None:
            statistics["reward_scale"] = self.reward_normalizer.scale
        return statistics

    def _normalised(self, columns: Tensors, inputs: Tensors) -> Tensors:
        if self.obs_normalizer is not None:
            statistics = (inputs["obs_shift"], inputs["obs_scale"], inputs["obs_limit"])
            columns = columns | {name: standardise(columns[name], *statistics) for name in ("obs", "next_obs")}
        if (rewards := self.reward_normalizer) is not None:
            columns = columns | {"reward": standardise(columns["reward"], 0.0, inputs["reward_scale"], rewards.limit)}
        return columns if self._reward_factor == 1 else columns | {"reward": self._reward_factor * columns["reward"]}

    def abandon_episodes(self, env_indices: list[int]) -> None:
        super().abandon_episodes(env_indices)
        if self._noise is not None:
            self._noise.restart(env_indices)

    def metrics(self) -> dict[str, float]:
        metrics = super().metrics() | self._random.metrics()
        return metrics if self._pretraining is None else self._pretraining.renamed(metrics)

    def state_dict(self) -> Tree:
        return super().state_dict() | {"replay": self.buffer.state_dict()}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        if "replay" in state:
            self.buffer.load_state_dict(state["replay"])
        else:
            self._refilled_at = self.progress.steps
            log.warning(
                f"The checkpoint has no replay buffer. The policy refills it for {self._learning_starts:,} steps "
                "before updates go on, so this run will differ from one that was never stopped."
            )


class TabularAgent(OffPolicyAgent):
    """With no `train_freq`, a rollout is one batch, rounded up to whole vector steps."""

    def _rollout_length(self, steps: int | None, episodes: int | None) -> tuple[int, int]:
        if steps is None and episodes is None:
            steps = math.ceil(self.rows_per_update / self.context.n_envs)
            self.rows_per_update = steps * self.context.n_envs
        return super()._rollout_length(steps, episodes)
