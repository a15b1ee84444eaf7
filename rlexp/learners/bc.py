"""Behaviour cloning (Pomerleau, 1988): maximum likelihood on demonstrated actions.

The policy is the one that PPO and A2C use, so either can start from it.
"""

from collections.abc import Mapping
from dataclasses import asdict

from torch import Tensor

from rlexp.core.checks import NonNegative
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import Batch
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.learners.policy_options import PolicyOptions
from rlexp.nets.architecture import Architecture
from rlexp.nets.stochastic import StochasticPolicy


class BehaviourCloning(Learner):
    takes_masks = True
    dataset_use = "actions"

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        policy: PolicyOptions,
        *,
        learning_rate: Rate,
        ent_coef: float,
        l2_coef: NonNegative,
    ) -> None:
        self.actor = Network(StochasticPolicy(spaces, architecture, **asdict(policy)))
        self.optimizer = Optimizer(optimization, self.actor)
        self.schedules = {"learning_rate": learning_rate}
        self.ent_coef, self.l2_coef = ent_coef, l2_coef

    def update(self, state: State, batch: Batch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        distribution = self.actor.train.distribution(state, batch.obs)
        log_prob, entropy = distribution.log_prob(batch.action), distribution.entropy().mean()
        l2_norm = 0.5 * state[self.actor.name].square().sum()

        losses = {"neglogp": -log_prob.mean(), "ent_loss": -self.ent_coef * entropy, "l2_loss": self.l2_coef * l2_norm}
        loss = losses["neglogp"] + losses["ent_loss"] + losses["l2_loss"]
        state = self.optimizer.step(state, loss, inputs["learning_rate"])

        # A narrow Gaussian's density over many dimensions can overflow, which is no fault of the loss.
        likelihood = log_prob.clamp(max=60.0).exp().mean()
        return Update(
            state, losses | {"loss": loss, "entropy": entropy, "l2_norm": l2_norm, "prob_true_act": likelihood}
        )
