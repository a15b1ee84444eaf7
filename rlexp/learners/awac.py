"""Advantage-weighted actor-critic (Nair et al., 2020, "AWAC: Accelerating Online Reinforcement Learning with
Offline Datasets").

Departures: the weights exp(A/β) are normalised over the batch. The networks are SAC's, so the policy is squashed.
"""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor

from rlexp.core.checks import Positive, PositiveCount, PositiveFraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.imitation import CLONE, clone
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target
from rlexp.losses.policy import advantage_weights
from rlexp.losses.value import error, smallest
from rlexp.nets.actors import SquashedGaussianActor
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import Critics


class AWAC(Learner):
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
        beta: Positive,
        baseline_action: Literal["sample", "mean"],
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.actor = Network(SquashedGaussianActor(spaces, architecture))
        self.critic = Network(Critics(spaces, architecture, n_critics))
        self.critic_target = Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.tau, self.beta, self.samples_baseline = tau, beta, baseline_action == "sample"

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        return dict.fromkeys(("noise", "next_noise"), self.actor.module.exploration_noise(batch_size))

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate = inputs["learning_rate"]
        if phase == CLONE:
            return clone(self.actor, self.actor_optimizer, state, batch, rate)

        with torch.no_grad():
            next_action = self.actor.eval.explore(state, batch.next_obs, inputs["next_noise"])
            target = batch.reward + batch.discount * smallest(
                self.critic_target.eval(state, batch.next_obs, next_action)
            )
        errors = torch.stack([error(q, target) for q in self.critic.train(state, batch.obs, batch.action)])
        critic_loss = 0.5 * batch.mean(errors.square().sum(0))
        state = self.critic_optimizer.step(state, critic_loss, inputs.get("critic_learning_rate", rate))

        with torch.no_grad():
            actor, sampled = self.actor.eval, self.samples_baseline
            own = actor.explore(state, batch.obs, inputs["noise"]) if sampled else actor(state, batch.obs)
            stored_q, own_q = (smallest(self.critic.eval(state, batch.obs, action)) for action in (batch.action, own))
        log_prob, _ = self.actor.train.score(state, batch.obs, batch.action)
        actor_loss = -(advantage_weights(stored_q - own_q, self.beta) * log_prob).mean()
        state = self.actor_optimizer.step(state, actor_loss, rate)

        state = self.critic_target.blend(state, self.tau)
        return Update(state, {"critic_loss": critic_loss, "actor_loss": actor_loss}, errors.abs().mean(0))
