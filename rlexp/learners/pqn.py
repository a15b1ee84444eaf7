"""Parallelised Q-learning (Gallici et al., 2025, "Simplifying Deep Temporal Difference Learning"): layer normalisation
in place of replay and a target network.

Its Q(λ) targets are the agent's generalised returns, with the best Q as each state's value.
Departures: a time limit is not terminal, and layer normalisation has PyTorch's ε of 1e-5.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.transitions import RolloutBatch
from rlexp.learners.learner import OnPolicyLearner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.losses.value import error
from rlexp.nets.architecture import Architecture
from rlexp.nets.encoder import one_hot
from rlexp.nets.q_network import QNetwork


class PQN(OnPolicyLearner):
    takes_masks = takes_memory = True
    uses_advantages = False
    acts_with = "q"

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        *,
        dueling: bool,
        learning_rate: Rate,
    ) -> None:
        self.q = Network(QNetwork(spaces, architecture, dueling=dueling))
        self.optimizer = Optimizer(optimization, self.q)
        self.schedules = {"learning_rate": learning_rate}

    def assess(self, state: State, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        best = self.q.module.allowed(self.q.eval.outputs(state, obs).squeeze(2), obs).amax(1)
        return best, torch.zeros_like(best)  # no ratio of policies is ever taken

    def update(self, state: State, batch: RolloutBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        values = self.q.train.outputs(state, batch.obs).squeeze(2)
        taken = (one_hot(batch.action, values.shape[1]) * values).sum(1)
        loss = 0.5 * error(taken, batch.returns).square().mean()
        return Update(
            self.optimizer.step(state, loss, inputs["learning_rate"]), {"loss": loss, "q_value": taken.mean()}
        )
