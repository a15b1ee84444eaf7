"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016), with one step on each rollout."""

from collections.abc import Mapping
from dataclasses import asdict

from torch import Tensor

from rlexp.core.checks import NonNegative
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import RolloutBatch
from rlexp.learners.learner import OnPolicyLearner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.learners.policy_options import PolicyOptions
from rlexp.losses.policy import normalise
from rlexp.losses.value import error
from rlexp.nets.architecture import Architecture
from rlexp.nets.stochastic import ActorCritic


class A2C(OnPolicyLearner):
    takes_masks = takes_memory = True

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        policy: PolicyOptions,
        *,
        learning_rate: Rate,
        normalize_advantage: bool,
        ent_coef: float,
        vf_coef: NonNegative,
    ) -> None:
        self.actor = Network(ActorCritic(spaces, architecture, **asdict(policy)))
        self.optimizer = Optimizer(optimization, self.actor, default_eps=1e-5)
        self.schedules = {"learning_rate": learning_rate}
        self.normalize_advantage, self.ent_coef, self.vf_coef = normalize_advantage, ent_coef, vf_coef

    def assess(self, state: State, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        distribution, value = self.actor.eval.distribution_and_value(state, obs)
        return value, distribution.log_prob(action)

    def update(self, state: State, batch: RolloutBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        distribution, value = self.actor.train.distribution_and_value(state, batch.obs)
        advantage = normalise(batch.advantage) if self.normalize_advantage else batch.advantage

        policy_loss = -(advantage * distribution.log_prob(batch.action)).mean()
        value_loss = error(value, batch.returns).square().mean()
        entropy_loss = -distribution.entropy().mean()
        loss = policy_loss + self.vf_coef * value_loss
        if self.ent_coef:
            loss = loss + self.ent_coef * entropy_loss
        state = self.optimizer.step(state, loss, inputs["learning_rate"])
        return Update(state, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy_loss": entropy_loss})

    def report(self, state: State) -> Mapping[str, Tensor]:
        return self.actor.eval.spread(state)
