"""What the loop asks of every agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlexp.agents.policy import ActionSelector, Policy, in_env_units
from rlexp.agents.updater import Updater
from rlexp.buffers import Layout
from rlexp.core.env_spaces import Spaces
from rlexp.core.normalizer import ObservationNormalizer, RewardNormalizer
from rlexp.core.progress import Progress
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import stream
from rlexp.core.transitions import RESTART_EXPLORATION, Batch, Step, Transitions
from rlexp.engines import Engine
from rlexp.learners import Learner


@dataclass(frozen=True, kw_only=True)
class Context:
    spaces: Spaces
    n_envs: int
    seed: int
    engine: Engine
    progress: Progress
    make_buffer: Callable[..., Any]  # given a `Layout`, and whatever else this kind of agent decides
    make_env: Callable[[], Any]  # one more environment, for an agent or buffer that must ask it something
    load_dataset: Callable[[Spaces], Transitions] | None = None
    normalize_obs: bool = False
    normalize_reward: bool = False
    frame_stack: int = 1


class Stage(NamedTuple):
    """Updates on a data set. They come before the first step."""

    name: str
    updates: int
    learn: Callable[[], None]  # makes one
    epoch_length: int = 0  # updates in a pass over the data, if it is gone through in passes


class Agent(Stateful):
    """`act`, then `observe` what came of it, then `learn` if the rollout is complete."""

    saved = Saved(
        updater="updater",
        obs_normalizer="obs_normalizer",
        reward_normalizer="reward_normalizer",
        rollout_steps="rollout_steps",
        rng="_rng",
    )

    buffer_type: ClassVar[type]
    rows_per_update: int
    warming_up = False
    stages: Sequence[Stage] = ()
    collects: ClassVar[bool] = True  # False if its stages are all that it does

    def __init__(
        self, learner: Learner, context: Context, batch_type: type[Batch], gamma: float, sde_sample_freq: int
    ) -> None:
        self.learner, self.context, self.progress = learner, context, context.progress
        self.network = learner.networks[learner.acts_with]
        spaces, seed, engine = context.spaces, context.seed, context.engine
        self.updater = Updater(learner, engine, context.progress, stream(seed, "update noise"), batch_type)
        self.obs_normalizer = ObservationNormalizer(spaces.observation) if context.normalize_obs else None
        self.reward_normalizer = RewardNormalizer(context.n_envs, gamma) if context.normalize_reward else None
        self.policy = Policy(self.network, self.updater.state, engine, spaces, self.obs_normalizer)
        self.rollout_steps = 0  # vector steps since the last `learn`
        rng, extras = stream(seed, "buffer"), learner.columns
        self._layout = Layout(
            spaces, gamma, engine.device, rng, learner.needs_next_action, extras, context.make_env, context.frame_stack
        )
        self._rng, self._sde_sample_freq = stream(seed, "exploration"), sde_sample_freq
        self._finishes_pieces = type(learner).finish_piece is not Learner.finish_piece

    def prepare(self) -> None:
        """Capture everything that training will call."""
        context = self.context
        self._selector = ActionSelector(
            self.network, self.updater.state, context.engine, context.spaces, context.n_envs, explore=True
        )

    @property
    def updates_per_step(self) -> float | None:
        """Optimiser steps for each environment step, if that is known beforehand."""
        raise NotImplementedError

    @property
    def rollout_complete(self) -> bool:
        raise NotImplementedError

    def act(self, obs: np.ndarray) -> np.ndarray:
        """Action rows in the environment's units."""
        if self.obs_normalizer is not None:
            self.obs_normalizer.see(obs)
            obs = self.obs_normalizer(obs)
        if self._selector.holds_noise:
            every = self._sde_sample_freq
            if self.rollout_steps == 0 or (every > 0 and self.rollout_steps % every == 0):
                self._selector.redraw(self._rng)
        self._seen, self._action = obs, self._choose(obs)
        return in_env_units(self._action, self.network, self.context.spaces.action)

    def _choose(self, obs: np.ndarray) -> np.ndarray:
        if not self._selector.holds_noise:
            self._selector.redraw(self._rng)
        return self._selector(obs)

    def observe(self, step: Step) -> None:
        if self.reward_normalizer is not None:
            self.reward_normalizer.see(step)
        if step.finished and any(info.get(RESTART_EXPLORATION) for info in step.infos):
            self.updater.restart_exploration()
        rows = Transitions.of(step, self._action)
        if self.learner.columns:
            rows.update(self.learner.annotate(step, self._action))
        self.rollout_steps += 1
        self._store(rows, step)

    def _store(self, rows: Transitions, step: Step) -> None:
        raise NotImplementedError

    def learn(self) -> None:
        raise NotImplementedError

    def abandon_episodes(self, env_indices: list[int]) -> None:
        """These environments begin a new episode, though their last one never ended."""
        if self.reward_normalizer is not None:
            self.reward_normalizer.restart(env_indices)

    def metrics(self) -> dict[str, float]:
        return self.updater.metrics()

    def state_dict(self) -> Tree:
        return super().state_dict() | ({"held_noise": self._selector.noise} if self.network.module.holds_noise else {})

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        if self.network.module.holds_noise:
            self._selector.noise[...] = state["held_noise"]
