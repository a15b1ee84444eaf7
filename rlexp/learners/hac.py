"""Hierarchical Actor-Critic (Levy et al., 2019): DDPG with bounded critics and no target copies, at every level.

Departures: the networks get g − φ(s) beside g, both scaled to the goal bounds. A critic starts in the middle of
its range, and not near 0. `rlexp.agents.hierarchical` makes the rows, and lists its own departures.
"""

from collections.abc import Mapping
from dataclasses import asdict

import torch
from torch import Tensor

from rlexp.core.checks import PositiveCount
from rlexp.core.env_spaces import Spaces
from rlexp.core.goal_space import GoalSettings
from rlexp.core.schedules import Rate
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.losses.value import error
from rlexp.nets.architecture import Architecture
from rlexp.nets.hierarchy import BoundedCritics, Hierarchy


class HAC(Learner):
    """One update steps every level. They share no weights, so the sum of their losses trains each on its own."""

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        goals: GoalSettings,
        *,
        levels: PositiveCount,
        attempts: PositiveCount,
        learning_rate: Rate,
        critic_learning_rate: Rate | None,
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        actors = Hierarchy(spaces, architecture, levels=levels, attempts=attempts, goals=asdict(goals))
        self.actor, self.critic = Network(actors), Network(BoundedCritics(spaces, architecture, actors))
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.attempts = attempts

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        """Every tensor of the batch is (levels, B, …)."""
        rate, aim, next_aim = inputs["learning_rate"], batch.extras["aim"], batch.extras["next_aim"]
        with torch.no_grad():
            next_action = self.actor.eval.choose_all(state, batch.next_obs, next_aim)
            next_value = self.critic.eval(state, batch.next_obs, next_aim, next_action)
            target = (batch.reward + batch.discount * next_value).clamp(-self.attempts, 0.0)
        critic_loss = error(self.critic.train(state, batch.obs, aim, batch.action), target).square().mean(1)
        state = self.critic_optimizer.step(state, critic_loss.sum(), inputs.get("critic_learning_rate", rate))

        actor_loss = -self.critic.train(state, batch.obs, aim, self.actor.train.choose_all(state, batch.obs, aim)).mean(
            1
        )
        state = self.actor_optimizer.step(state, actor_loss.sum(), rate)

        metrics = {}
        for name, losses in {"critic_loss": critic_loss, "actor_loss": actor_loss}.items():
            metrics[name] = losses.mean()
            metrics |= {f"level{level}_{name}": losses[level] for level in range(len(losses))}
        return Update(state, metrics)
