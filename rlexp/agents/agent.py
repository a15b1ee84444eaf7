"""What the loop asks of every agent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.agents.collector import Collector, Exploration
from rlexp.agents.exploration import NoiseHolds
from rlexp.agents.policy import ActionSelector, Policy, blank_memory, choose, in_env_units
from rlexp.agents.sequences import MEMORY, MemorySettings
from rlexp.agents.updater import Updater
from rlexp.buffers import Layout
from rlexp.core.arrays import Array, storage_device
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.normalizer import ObservationNormalizer, RewardNormalizer
from rlexp.core.progress import Progress
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import stream
from rlexp.core.transitions import RESTART_EXPLORATION, Batch, Step, Transitions
from rlexp.engines import Engine, Tensors
from rlexp.engines.interleaving import Turns
from rlexp.envs.tensor_batch import TensorEnvs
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
    tensor_envs: TensorEnvs | None = None  # the environments, if their steps can be captured
    shows_steps: bool = False  # whether a callback wants each `Step`
    skips_rows: bool = False  # whether a step may lack the rows of some environments
    memory: MemorySettings = field(default_factory=MemorySettings)


def missing_rows(needed_by: str) -> RequestError:
    return RequestError(
        f"{needed_by} needs every environment in every step, and with autoreset next_step a finished one misses "
        "a step. Make the batch with autoreset_mode=SameStep, or use env.vector=sync or async."
    )


class Stage(NamedTuple):
    """Updates on a data set. They come before the first step."""

    name: str
    updates: int
    learn: Callable[[], None]  # makes one
    epoch_length: int = 0  # updates in a pass over the data, if it is gone through in passes


class Rollouts(NamedTuple):
    """Whole rollouts and their updates, with all that the host decides about them decided. Step k has the time k."""

    collecting: list[Turns]
    learning: list[Turns]
    reports: np.ndarray  # of the steps, once they have been taken


class Agent(Stateful):
    """`act`, then `observe` what came of it, then `learn` if the rollout is complete.

    With a `collector`, `collect` and `keep` take the place of the first two, for many steps at once. On a CPU, `plan`
    may take the place of all three, for many rollouts at once and with the same result.
    """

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
    collector: Collector | None = None
    _noise_holds: NoiseHolds | None = None
    _reward_factor = 1.0
    sequence_length = 1  # of the runs of steps in a batch
    steps_per_rollout = 0  # in vector steps, if that is fixed
    waits_for_episodes = False  # whether `rollout_complete` depends on `count_episodes`
    steps_in_batches: ClassVar[bool] = False
    """Whether a collector does what this class's own methods would. A subclass must say so anew."""

    @classmethod
    def can_capture_steps(cls) -> bool:
        return bool(vars(cls).get("steps_in_batches"))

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
        self._memory = blank_memory(self.network, context.n_envs)
        self.remembers = self._memory.size > 0
        if self.remembers and context.skips_rows:
            raise missing_rows("algo.memory")
        self.rollout_steps = 0  # vector steps since the last `learn`
        rng, extras = stream(seed, "buffer"), learner.columns
        self._layout = Layout(
            spaces,
            gamma,
            engine.device,
            rng,
            learner.needs_next_action,
            extras,
            context.make_env,
            context.frame_stack,
            collected_on=None if context.tensor_envs is None else storage_device(engine.device),
        )
        self._rng, self._sde_sample_freq = stream(seed, "exploration"), sde_sample_freq
        self._finishes_pieces = type(learner).finish_piece is not Learner.finish_piece

    def prepare(self) -> None:
        """Capture everything that training will call."""
        context, noise = self.context, self.network.module.exploration_noise(self.context.n_envs)
        if context.tensor_envs is not None and not self.needs_each_step:
            self._held_noise = np.zeros(0, np.float32) if noise is None else noise.zeros()
            parts = self.policy, self.reward_normalizer, self._exploration(), *self._collected_columns()
            collector = Collector(context.tensor_envs, *parts, context.engine, context.seed)
            self.collector = collector if collector.capture(context.shows_steps) else None
        if self.collector is None:
            self._selector = ActionSelector(
                self.network, self.updater.state, context.engine, context.spaces, context.n_envs, explore=True
            )
            self._held_noise = self._selector.noise if self._holds_noise else np.zeros(0, np.float32)

    @property
    def reward_scale(self) -> float:
        """What rewards are now multiplied by before they are learned from."""
        return self._reward_factor * (1.0 if self.reward_normalizer is None else self.reward_normalizer.scale)

    @property
    def needs_each_step(self) -> str | None:
        """What needs every environment's row of each step on the host, if anything does."""
        learner = type(self.learner)
        if not self.can_capture_steps():
            return type(self).__name__
        if self.context.tensor_envs is not None and self.context.tensor_envs.restarts_exploration:
            return f"the info's {RESTART_EXPLORATION}"
        return f"{learner.__name__}.annotate" if learner.annotate is not Learner.annotate else None

    def _collected_columns(self) -> tuple[Mapping[str, Array], bool]:
        """Where a collector puts its steps, and whether they are normalised there."""
        raise NotImplementedError

    def _exploration(self) -> Exploration:
        """What `act` does on the host, as a tensor function."""
        noise = self.network.module.exploration_noise(self.context.n_envs)
        holds = self._holds_noise and noise is not None

        def act(state: Tensors, obs: Tensor, inputs: Tensors) -> Tensor:
            drawn = None if noise is None else noise.tensor(obs.device)
            if holds and drawn is not None:
                drawn = state["held_noise"] = torch.where(inputs["redraw"] > 0, drawn, state["held_noise"])
            chosen = choose(self.network, state, obs, drawn, state.get(MEMORY))
            state |= {MEMORY: chosen["memory"]} if self.remembers else {}
            return chosen["action"]

        memory = {MEMORY: (self, "_memory")} if self.remembers else {}
        kept = memory | ({"held_noise": (self, "_held_noise")} if holds else {})
        return Exploration(act, {"redraw": self._redraws} if holds else {}, kept, restarted=tuple(memory))

    @property
    def _holds_noise(self) -> bool:
        return self._noise_holds is not None or self.network.module.holds_noise

    def _redraws(self, steps_ahead: int = 0) -> bool:
        if self._noise_holds is not None:
            return self._noise_holds.redraws_at(self.progress.steps // self.context.n_envs + steps_ahead)
        steps, every = self.rollout_steps + steps_ahead, self._sde_sample_freq
        steps = steps % self.steps_per_rollout if self.steps_per_rollout else steps
        return steps == 0 or (every > 0 and steps % every == 0)

    def collect(self, most: int) -> int:
        """Take up to `most` vector steps with the collector, none beyond the rollout's end, and return how many."""
        raise NotImplementedError

    def keep(self, count: int) -> None:
        """Store those steps, now that `progress` has counted them."""
        self.rollout_steps += count

    @property
    def most_planned(self) -> int:
        """How many rollouts from here on need nothing of the host that it cannot work out beforehand."""
        return 0

    def plan(self, rollouts: int) -> Rollouts:
        """Between two rollouts. The agent takes them as made, and the caller makes them and counts their steps."""
        raise NotImplementedError

    def _rollout_ends(self, rollouts: int) -> tuple[np.ndarray, np.ndarray]:
        """The time of each one's last step, and what `progress.steps` will be then."""
        ends = np.arange(1, rollouts + 1) * self.steps_per_rollout
        return ends - 1, self.progress.steps + ends * self.context.n_envs

    def count_episodes(self, count: int) -> None:
        """So many more have ended in this rollout."""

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
        if self._holds_noise and self._redraws():
            self._selector.redraw(self._rng)
        self._seen, self._action = obs, self._choose(obs)
        return in_env_units(self._action, self.network, self.context.spaces.action)

    def _choose(self, obs: np.ndarray) -> np.ndarray:
        if not self._holds_noise:
            self._selector.redraw(self._rng)
        return self._selector(obs, self._memory)

    def observe(self, step: Step) -> None:
        if self.reward_normalizer is not None:
            self.reward_normalizer.see(step)
        if step.finished and any(info.get(RESTART_EXPLORATION) for info in step.infos):
            self.updater.restart_exploration()
        rows = Transitions.of(step, step.rows_of(self._action))
        if self.learner.columns:
            rows.update(self.learner.annotate(step, rows["action"]))
        if step.finished:
            self.count_episodes(len(step.finished))
            if self.remembers:
                self._memory[[episode.env_index for episode in step.finished]] = 0.0
        self.rollout_steps += 1
        self._store(rows, step)

    def _store(self, rows: Transitions, step: Step) -> None:
        raise NotImplementedError

    def learn(self) -> None:
        raise NotImplementedError

    def abandon_episodes(self, env_indices: list[int]) -> None:
        """These environments begin a new episode, though their last one never ended."""
        self._memory[env_indices] = 0.0
        if self.reward_normalizer is not None:
            self.reward_normalizer.restart(env_indices)

    def metrics(self) -> dict[str, float]:
        return self.updater.metrics()

    def state_dict(self) -> Tree:
        state = super().state_dict() | ({"held_noise": self._held_noise} if self._holds_noise else {})
        state |= {MEMORY: self._memory, "sequence_length": self.sequence_length} if self.remembers else {}
        return state | ({} if self.collector is None else {"collector": self.collector.state_dict()})

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        if self._holds_noise:
            self._held_noise[...] = state["held_noise"]
        if self.remembers:
            if state["sequence_length"] != self.sequence_length:
                raise RequestError(
                    f"This run's memory learned from sequences of {state['sequence_length']} steps, and with these "
                    f"settings they would have {self.sequence_length}. Choose another algo.batch_size."
                )
            self._memory[...] = state[MEMORY]
        if self.collector is not None:
            self.collector.load_state_dict(state.get("collector"))
