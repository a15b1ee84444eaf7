"""Implicit Q-learning (Kostrikov et al., 2022, "Offline Reinforcement Learning with Implicit Q-Learning").

No action outside the data is ever valued: V is an upper expectile of Q over the stored actions.
Departures: PyTorch's initial weights, where the authors' are orthogonal.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from rlexp.core.checks import Fraction, NonNegative, Positive, PositiveCount, PositiveFraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.imitation import CLONE, clone
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target
from rlexp.losses.value import error, expectile_loss, smallest
from rlexp.nets.actors import BoundedMeanActor
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import Critics, ValueNetwork


class IQL(Learner):
    dataset_use = "transitions"

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        *,
        learning_rate: Rate,
        critic_learning_rate: Rate | None,
        tau: PositiveFraction,
        n_critics: PositiveCount,
        expectile: Fraction,
        inverse_temperature: NonNegative,
        max_weight: Positive,
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.actor = Network(BoundedMeanActor(spaces, architecture))
        self.critic = Network(Critics(spaces, architecture, n_critics))
        self.value = Network(ValueNetwork(spaces, architecture, ortho_init=False))
        self.critic_target = Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.value_optimizer = Optimizer(optimization, self.value)
        self.schedules = {"learning_rate": learning_rate, "critic_learning_rate": critic_learning_rate or learning_rate}
        self.tau, self.expectile = tau, expectile
        self.inverse_temperature, self.max_weight = inverse_temperature, max_weight

    def weights(self, advantage: Tensor) -> Tensor:
        return (self.inverse_temperature * advantage).clamp(max=math.log(self.max_weight)).exp()

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate, critic_rate = inputs["learning_rate"], inputs["critic_learning_rate"]
        if phase == CLONE:
            return clone(self.actor, self.actor_optimizer, state, batch, rate)

        with torch.no_grad():
            stored_q = smallest(self.critic_target.eval(state, batch.obs, batch.action))
        value_loss = batch.mean(expectile_loss(-error(self.value.train(state, batch.obs), stored_q), self.expectile))
        state = self.value_optimizer.step(state, value_loss, critic_rate)

        with torch.no_grad():
            weights = self.weights(stored_q - self.value.eval(state, batch.obs))
            target = batch.reward + batch.discount * self.value.eval(state, batch.next_obs)
        actor_loss = -batch.mean(weights * self.actor.train.score(state, batch.obs, batch.action)[0])
        state = self.actor_optimizer.step(state, actor_loss, rate)

        errors = torch.stack([error(q, target) for q in self.critic.train(state, batch.obs, batch.action)])
        critic_loss = batch.mean(errors.square().sum(0))
        state = self.critic_target.blend(self.critic_optimizer.step(state, critic_loss, critic_rate), self.tau)
        metrics = {"value_loss": value_loss, "actor_loss": actor_loss, "critic_loss": critic_loss}
        return Update(state, metrics, errors.abs().mean(0))
