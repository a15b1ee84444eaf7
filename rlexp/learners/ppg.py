"""Phasic Policy Gradient (Cobbe et al., 2020).

Departures: advantages are normalised in each minibatch and gradients are clipped, as in PPO here. One
auxiliary optimiser, with its own schedule, steps both networks.
"""

from collections.abc import Mapping
from dataclasses import asdict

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
from rlexp.losses.value import error
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import ValueNetwork
from rlexp.nets.stochastic import PhasicPolicy


class PPG(OnPolicyLearner):
    takes_masks = True
    phases = ("policy_and_value", "policy", "value", "auxiliary")

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        policy: PolicyOptions,
        *,
        learning_rate: Rate,
        aux_learning_rate: Rate | None,
        clip_range: Rate,
        clip_range_vf: Rate | None,
        target_kl: Positive | None,
        normalize_advantage: bool,
        ent_coef: float,
        vf_coef: NonNegative,
        clone_coef: NonNegative,
        aux_vf_coef: NonNegative,
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.actor = Network(PhasicPolicy(spaces, architecture, **asdict(policy)))
        self.critic = Network(ValueNetwork(spaces, architecture, policy.ortho_init))
        self.actor_optimizer = Optimizer(optimization, self.actor, default_eps=1e-5)
        self.critic_optimizer = Optimizer(optimization, self.critic, default_eps=1e-5)
        self.aux_optimizer = Optimizer(optimization, self.actor, self.critic, default_eps=1e-5)
        self.schedules = {
            "learning_rate": learning_rate,
            "aux_learning_rate": aux_learning_rate or learning_rate,
            "clip_range": clip_range,
        } | ({} if clip_range_vf is None else {"clip_range_vf": clip_range_vf})
        self.target_kl, self.normalize_advantage = target_kl, normalize_advantage
        self.ent_coef, self.vf_coef, self.clone_coef, self.aux_vf_coef = (ent_coef, vf_coef, clone_coef, aux_vf_coef)

    def counter(self, phase: str) -> str:
        return "n_aux_updates" if phase == "auxiliary" else "n_updates"

    def assess(self, state: State, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return self.critic.eval(state, obs), self.actor.eval.distribution(state, obs).log_prob(action)

    def snapshot(self, state: State, obs: Tensor) -> Tensor:
        """The policy's whole distribution, taken between the two phases."""
        return self.actor.eval.distribution(state, obs).snapshot()

    def update(self, state: State, batch: RolloutBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        if phase == "auxiliary":
            return self._distil(state, batch, inputs["aux_learning_rate"])
        metrics: dict[str, Tensor] = {}
        losses, halt = [], None
        if phase != "value":
            distribution = self.actor.train.distribution(state, batch.obs)
            advantage = normalise(batch.advantage) if self.normalize_advantage else batch.advantage
            log_ratio = distribution.log_prob(batch.action) - batch.log_prob
            policy_loss, metrics = clipped_surrogate(log_ratio, advantage, inputs["clip_range"])
            metrics |= {"policy_gradient_loss": policy_loss, "entropy_loss": -distribution.entropy().mean()}
            losses.append(policy_loss + self.ent_coef * metrics["entropy_loss"])
            state = self.actor_optimizer.step(state, losses[-1], inputs["learning_rate"])
            halt = None if self.target_kl is None else metrics["approx_kl"] > 1.5 * self.target_kl
        if phase != "policy":
            value = self.critic.train(state, batch.obs)
            metrics["value_loss"] = clipped_value_loss(value, batch.value, batch.returns, inputs.get("clip_range_vf"))
            losses.append(self.vf_coef * metrics["value_loss"])
            state = self.critic_optimizer.step(state, losses[-1], inputs["learning_rate"])
        if phase == "policy_and_value":
            metrics["loss"] = losses[0] + losses[1]
        return Update(state, metrics, halt=halt)

    def _distil(self, state: State, batch: RolloutBatch, rate: Tensor) -> Update:
        """Teach the policy's features the value, while holding the policy itself where it was."""
        distribution, auxiliary_value = self.actor.train.distribution_and_value(state, batch.obs)
        value_loss = 0.5 * error(auxiliary_value, batch.returns).square().mean()
        kl_loss = distribution.kl_from(batch.extras["snapshot"]).mean()
        true_value_loss = 0.5 * error(self.critic.train(state, batch.obs), batch.returns).square().mean()
        loss = value_loss + self.clone_coef * kl_loss + self.aux_vf_coef * true_value_loss
        metrics = {"aux_value_loss": value_loss, "aux_kl_loss": kl_loss, "aux_true_value_loss": true_value_loss}
        return Update(self.aux_optimizer.step(state, loss, rate), metrics)

    def report(self, state: State) -> Mapping[str, Tensor]:
        return self.actor.eval.spread(state)
