"""The vanilla policy gradient (Williams, 1992), weighted by the discounted reward to go.

With a baseline, an episode that the rollout or a time limit cuts short is completed with V(s′). Without one
the missing tail counts as 0, which biases the last steps of each such piece.
"""

from collections.abc import Mapping
from dataclasses import asdict

import torch
from torch import Tensor

from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import RolloutBatch
from rlexp.learners.learner import OnPolicyLearner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.learners.policy_options import PolicyOptions
from rlexp.losses.policy import normalise
from rlexp.losses.value import error, huber
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import ValueNetwork
from rlexp.nets.stochastic import StochasticPolicy


class Reinforce(OnPolicyLearner):
    takes_masks = True

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        policy: PolicyOptions,
        *,
        learning_rate: Rate,
        critic_learning_rate: Rate | None,
        baseline: bool,
        normalize_advantage: bool,
        ent_coef: float,
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.actor = Network(StochasticPolicy(spaces, architecture, **asdict(policy)))
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.schedules = {"learning_rate": learning_rate}
        if baseline:
            self.critic = Network(ValueNetwork(spaces, architecture, policy.ortho_init))
            self.critic_optimizer = Optimizer(optimization, self.critic)
            if critic_learning_rate is not None:
                self.schedules["critic_learning_rate"] = critic_learning_rate
        self.baseline, self.normalize_advantage, self.ent_coef = baseline, normalize_advantage, ent_coef

    def assess(self, state: State, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_prob = self.actor.eval.distribution(state, obs).log_prob(action)
        # With V = 0 and λ = 1, the advantage is the reward to go.
        return self.critic.eval(state, obs) if self.baseline else torch.zeros_like(log_prob), log_prob

    def update(self, state: State, batch: RolloutBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate = inputs["learning_rate"]
        distribution = self.actor.train.distribution(state, batch.obs)
        weight = normalise(batch.advantage) if self.normalize_advantage else batch.advantage

        policy_loss = -(weight * distribution.log_prob(batch.action)).mean()
        entropy_loss = -distribution.entropy().mean()
        state = self.actor_optimizer.step(state, policy_loss + self.ent_coef * entropy_loss, rate)
        metrics = {"policy_loss": policy_loss, "entropy_loss": entropy_loss}
        if self.baseline:
            metrics["value_loss"] = huber(error(self.critic.train(state, batch.obs), batch.returns)).mean()
            state = self.critic_optimizer.step(state, metrics["value_loss"], inputs.get("critic_learning_rate", rate))
        return Update(state, metrics)

    def report(self, state: State) -> Mapping[str, Tensor]:
        return self.actor.eval.spread(state)
