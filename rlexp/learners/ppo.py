"""Proximal Policy Optimization (Schulman et al., 2017), with the clipped objective.

Departures, all as in Stable-Baselines3: advantages are normalised in each minibatch, gradients are clipped,
and there are options to clip the value and to stop early on a large KL estimate.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import ClassVar

from torch import Tensor

from rlexp.core.checks import NonNegative, Positive
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import RolloutBatch
from rlexp.learners.learner import OnPolicyLearner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.learners.policy_options import PolicyOptions
from rlexp.losses.policy import clipped_surrogate, clipped_value_loss, normalise
from rlexp.nets.architecture import Architecture
from rlexp.nets.stochastic import ActorCritic


class PPO(OnPolicyLearner):
    takes_masks = takes_memory = True
    network: ClassVar[type[ActorCritic]] = ActorCritic

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        policy: PolicyOptions,
        *,
        learning_rate: Rate,
        clip_range: Rate,
        clip_range_vf: Rate | None,
        target_kl: Positive | None,
        normalize_advantage: bool,
        ent_coef: float,
        vf_coef: NonNegative,
    ) -> None:
        self.actor = Network(self.network(spaces, architecture, **asdict(policy)))
        self.optimizer = Optimizer(optimization, self.actor, default_eps=1e-5)
        self.schedules = {"learning_rate": learning_rate, "clip_range": clip_range}
        if clip_range_vf is not None:
            self.schedules["clip_range_vf"] = clip_range_vf
        self.target_kl, self.normalize_advantage = target_kl, normalize_advantage
        self.ent_coef, self.vf_coef = ent_coef, vf_coef

    def assess(self, state: State, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        distribution, value = self.actor.eval.distribution_and_value(state, obs)
        return value, distribution.log_prob(action)

    def update(self, state: State, batch: RolloutBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        distribution, value = self.actor.train.distribution_and_value(state, batch.obs)
        advantage = normalise(batch.advantage) if self.normalize_advantage else batch.advantage
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob

        policy_loss, metrics = clipped_surrogate(log_ratio, advantage, inputs["clip_range"])
        value_loss = clipped_value_loss(value, batch.value, batch.returns, inputs.get("clip_range_vf"))
        entropy_loss = -distribution.entropy().mean()
        loss = policy_loss + self.vf_coef * value_loss
        if self.ent_coef:
            loss = loss + self.ent_coef * entropy_loss
        auxiliary = self.auxiliary_losses(state, batch, inputs)
        loss = sum(auxiliary.values(), loss)
        state = self.optimizer.step(state, loss, inputs["learning_rate"])

        metrics |= {
            "policy_gradient_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
            "loss": loss,
            **auxiliary,
        }
        halt = None if self.target_kl is None else metrics["approx_kl"] > 1.5 * self.target_kl
        return Update(state, metrics, halt=halt)

    def auxiliary_losses(self, state: State, batch: RolloutBatch, inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """For a subclass: scalars that are added to the loss, and logged under their names."""
        return {}

    def report(self, state: State) -> Mapping[str, Tensor]:
        return self.actor.eval.spread(state)
