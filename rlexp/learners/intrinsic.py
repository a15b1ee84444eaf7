"""A reward of the agent's own making, as `algo.intrinsic_reward`, which any learner can be given.

Its scale, and the return that no episode ends, follow Burda et al. (2019, "Exploration by Random Network
Distillation"). Departure: that return's value has a network of its own, and not a second head on the policy's.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from rlexp.buffers.rollout import discounted_sums, generalised_advantages
from rlexp.core.checks import Fraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch, StepBatch
from rlexp.learners.imitation import CLONE
from rlexp.learners.learner import Learner, OnPolicyLearner, PartOwner, Update
from rlexp.learners.moments import RunningMoments
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.losses.value import error
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import ValueNetwork
from rlexp.nets.history import plain_rows

_OWN = "intrinsic_"  # how the names of its parts, inputs, columns and metrics begin
REWARD, RUNNING_SUM = "intrinsic_reward", "intrinsic_running_sum"
_VALUE, _NEXT_VALUE, _ADVANTAGE = "intrinsic_value", "intrinsic_next_value", "intrinsic_advantage"


class IntrinsicReward(PartOwner):
    """Built as `Class(spaces, **keys)`. It holds parts as a learner does, and is captured like one."""

    part_prefix = _OWN

    def __init__(self, spaces: Spaces) -> None:
        pass

    def see(self, state: State, batch: StepBatch) -> State:
        """Comes before each `bonus`, for statistics and counts."""
        return state

    def bonus(self, state: State, batch: StepBatch) -> Tensor:
        """(B,)"""
        raise NotImplementedError

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        return {}

    def update(self, state: State, batch: StepBatch, inputs: Mapping[str, Tensor]) -> Update:
        """On each batch that the learner learns from. `inputs` has `learning_rate` and the noise."""
        return Update(state, {})


@dataclass(frozen=True, kw_only=True)
class BonusSettings:
    """The keys of `algo.intrinsic_reward` that rlexp itself takes."""

    coef: float
    gamma: Fraction
    learning_rate: Rate
    scaled: bool = True
    episodic: bool = True
    architecture: Architecture
    optimization: Optimization


class Motivation(PartOwner):
    """All that an agent does with an intrinsic reward. Its parts become the learner's, and are saved with them."""

    part_prefix = f"{_OWN}return_"

    def __init__(self, reward: IntrinsicReward, settings: BonusSettings, spaces: Spaces) -> None:
        self.reward, self.settings = reward, settings
        self.moments = RunningMoments(1)
        if not settings.episodic:
            self.value = Network(ValueNetwork(spaces, settings.architecture, ortho_init=True))
            self.optimizer = Optimizer(settings.optimization, self.value)

    def join(self, learner: Learner) -> None:
        if learner.tracks_steps:
            raise RequestError(
                f"algo.intrinsic_reward does not reach {type(learner).__name__}.track, which algo/average_reward "
                "uses on single steps. Leave one out."
            )
        if not (self.settings.episodic or (isinstance(learner, OnPolicyLearner) and learner.uses_advantages)):
            raise learner.refusal(
                "uses no advantages, which algo.intrinsic_reward.episodic=false adds to", "Set that to true."
            )
        for name, part in (self.reward.parts | self.parts).items():
            setattr(learner, name, part)
        learner.schedules = {**learner.schedules, f"{_OWN}learning_rate": self.settings.learning_rate}
        learner.one_step_only = learner.one_step_only or "algo.intrinsic_reward is worked out for single steps"
        learner.needs_next_obs, learner.motivation = True, self

    def noise(self, batch_size: int) -> dict[str, Noise]:
        return {_OWN + name: kind for name, kind in self.reward.noise(batch_size).items()}

    def _bonus(self, state: State, steps: StepBatch) -> tuple[State, Tensor]:
        with torch.no_grad():
            state = self.reward.see(dict(state), steps)
            bonus = self.reward.bonus(state, steps)
        if not isinstance(bonus, Tensor) or bonus.shape != (len(steps.obs),):
            found = tuple(bonus.shape) if isinstance(bonus, Tensor) else type(bonus).__name__
            raise RequestError(
                f"{type(self.reward).__name__}.bonus must give one number for each row, in the shape "
                f"({len(steps.obs)},), and gave {found}."
            )
        return state, bonus.float()

    def _weighted(self, state: State, bonus: Tensor, sums: Tensor) -> tuple[State, Tensor]:
        """Divided by the deviation of all `sums` so far. If it has a return of its own, `coef` applies later."""
        if self.settings.scaled:
            state = self.moments.add(state, sums.reshape(-1, 1))
            bonus = bonus * self.moments.scale(state)
        return state, self.settings.coef * bonus if self.settings.episodic else bonus

    # On a full rollout

    @property
    def assessed_columns(self) -> tuple[str, ...]:
        return (REWARD,) if self.settings.episodic else (REWARD, _VALUE, _NEXT_VALUE)

    @property
    def batch_columns(self) -> tuple[str, ...]:
        return (REWARD,) if self.settings.episodic else (REWARD, _VALUE, _ADVANTAGE)

    def assess(self, state: State, steps: StepBatch) -> tuple[State, dict[str, Tensor]]:
        """The `assessed_columns` of some of its rows."""
        state, bonus = self._bonus(state, steps)
        if self.settings.episodic:
            return state, {REWARD: bonus}
        with torch.no_grad():
            value, next_value = (self.value.eval(state, obs) for obs in (steps.obs, steps.next_obs))
        return state, {REWARD: bonus, _VALUE: value, _NEXT_VALUE: next_value}

    def estimate(self, state: State, gae_lambda: float) -> tuple[State, Tensor]:
        """`state` has the columns as (steps, environments). Also returns the reward for the task's own advantage."""
        bonus, gamma = state[REWARD], self.settings.gamma
        terms = torch.cat([state[RUNNING_SUM].unsqueeze(0), bonus.double()]).flip(0)
        sums = discounted_sums(terms, torch.full_like(terms, gamma))[:-1]  # of the past, from the newest step back
        state, bonus = self._weighted(state, bonus, sums)
        state = state | {RUNNING_SUM: sums[0], REWARD: bonus}
        if self.settings.episodic:
            return state, state["reward"] + bonus
        never, following = torch.zeros_like(bonus), torch.cat([state[_VALUE][1:], state[_NEXT_VALUE][-1:]])
        steps = {"reward": bonus, "value": state[_VALUE], "next_value": following}
        advantage = generalised_advantages(steps | {"terminated": never, "truncated": never}, gamma, gae_lambda)
        return state | {_ADVANTAGE: advantage}, state["reward"]

    # On a batch

    def update(self, learner: Learner, state: State, batch: Any, inputs: Mapping[str, Tensor], phase: str) -> Update:
        """The learner's own update, on the batch with its bonus, and then the reward's."""
        if phase == CLONE or learner.counter(phase) != "n_updates":
            return learner.update(state, batch, inputs, phase)
        steps = StepBatch(obs=plain_rows(batch.obs), action=batch.action, next_obs=plain_rows(batch.next_obs))
        own_inputs = {name.removeprefix(_OWN): x for name, x in inputs.items() if name.startswith(_OWN)}
        metrics = {}
        if isinstance(batch, ReplayBatch):
            state, bonus = self._bonus(state, steps)
            # Drawn rows have no order, so each sum is that of a bonus that lasts. With both signs, their deviation is
            # a root mean square, which does not vanish when all bonuses are alike.
            sums = torch.cat([bonus, -bonus]) / max(1 - self.settings.gamma, 1e-3)
            state, bonus = self._weighted(state, bonus, sums)
            batch = replace(batch, reward=batch.reward + bonus)
        elif self.settings.episodic:
            bonus = batch.extras[REWARD]
        else:
            bonus, advantage = self.settings.coef * batch.extras[REWARD], batch.extras[_ADVANTAGE]
            batch = replace(batch, advantage=batch.advantage + self.settings.coef * advantage)
            returns = advantage + batch.extras[_VALUE]
            metrics["value_loss"] = error(self.value.train(state, steps.obs), returns).square().mean()
            state = self.optimizer.step(state, metrics["value_loss"], own_inputs["learning_rate"])
        main = learner.update(state, batch, inputs, phase)
        own = self.reward.update(main.state, steps, own_inputs)
        metrics = {_OWN + name: value for name, value in {"reward": bonus.mean(), **metrics, **own.metrics}.items()}
        return main._replace(state=own.state, metrics={**main.metrics, **metrics})


def motivated(
    make_learner: Callable[[Spaces], Learner],
    make_reward: Callable[[Spaces], IntrinsicReward],
    settings: BonusSettings,
    spaces: Spaces,
) -> Learner:
    """The learner is built first, so it begins with the weights that it would have had alone."""
    learner = make_learner(spaces)
    Motivation(make_reward(spaces), settings, spaces).join(learner)
    return learner
