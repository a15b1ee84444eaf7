"""SAC for discrete actions (Christodoulou, 2019, "Soft Actor-Critic for Discrete Action Settings"): sums over the
actions take the place of samples.

Departures: the target entropy is CleanRL's share of the largest, where the paper's is 0.98, and under a mask that
largest is of the allowed actions. α is learned through log α.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from rlexp.core.checks import Fraction, PositiveCount, PositiveFraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.learner import Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target
from rlexp.learners.temperature import EntropyCoefficient, SoftLearner
from rlexp.losses.value import error, smallest, soft_value
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import DiscreteCritics
from rlexp.nets.encoder import one_hot
from rlexp.nets.masking import masked
from rlexp.nets.stochastic import StochasticPolicy


class DiscreteSAC(SoftLearner):
    takes_masks = True

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        *,
        learning_rate: Rate,
        critic_learning_rate: Rate | None,
        tau: PositiveFraction,
        ent_coef: EntropyCoefficient,
        target_entropy_scale: Fraction,
        n_critics: PositiveCount,
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.n_actions, self.codec = spaces.require_one_discrete_action(), spaces.observation
        self.actor = Network(StochasticPolicy(spaces, architecture))
        self.critic = Network(DiscreteCritics(spaces, architecture, n_critics))
        self.critic_target = Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.add_temperature(ent_coef)
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.tau, self.target_entropy_scale = tau, target_entropy_scale

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate, alpha, taken = inputs["learning_rate"], self.alpha(state), one_hot(batch.action, self.n_actions)
        with torch.no_grad():
            next_log_probs = self.actor.eval.distribution(state, batch.next_obs).snapshot()
            next_value = soft_value(smallest(self.critic_target.eval(state, batch.next_obs)), next_log_probs, alpha)
            target = batch.reward + batch.discount * next_value
        errors = torch.stack([error((taken * q).sum(1), target) for q in self.critic.train(state, batch.obs)])
        critic_loss = 0.5 * batch.mean(errors.square().sum(0))
        state = self.critic_optimizer.step(state, critic_loss, inputs.get("critic_learning_rate", rate))

        with torch.no_grad():
            values = smallest(self.critic.eval(state, batch.obs))
            most_entropy = masked(torch.zeros_like(values), batch.obs, self.codec).logsumexp(1).mean()
        policy = self.actor.train.distribution(state, batch.obs)
        actor_loss, entropy = -soft_value(values, policy.snapshot(), alpha).mean(), policy.entropy().mean()
        state = self.actor_optimizer.step(state, actor_loss, rate)
        state, metrics = self.tune_temperature(state, self.target_entropy_scale * most_entropy - entropy, rate)

        metrics |= {"critic_loss": critic_loss, "actor_loss": actor_loss, "ent_coef": alpha, "entropy": entropy}
        return Update(self.critic_target.blend(state, self.tau), metrics, errors.abs().mean(0))
