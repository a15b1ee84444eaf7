"""The cloning phase of the learners whose actor gives a likelihood."""

from torch import Tensor

from rlexp.core.transitions import Batch
from rlexp.learners.learner import Update
from rlexp.learners.optimizer import Optimizer
from rlexp.learners.parts import Network, State

CLONE = "clone"


def clone(actor: Network, optimizer: Optimizer, state: State, batch: Batch, rate: Tensor) -> Update:
    """One step of the actor alone, towards the demonstrated actions."""
    log_prob, own_action = actor.train.score(state, batch.obs, batch.action)
    loss = -log_prob.mean()
    metrics = {"actor_loss": loss, "actor_mse_loss": (own_action - batch.action).square().mean()}
    return Update(optimizer.step(state, loss, rate), metrics)
