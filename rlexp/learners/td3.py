"""TD3 (Fujimoto et al., 2018). With one critic, no delay and no target noise, it is DDPG (Lillicrap et al., 2016).
With `bc_alpha` it is TD3+BC (Fujimoto and Gu, 2021, "A Minimalist Approach to Offline Reinforcement Learning").

Departures: the critics' target copies may blend at their own rate, `value_tau`. DDPG's networks and rates are
those that Stable-Baselines3 gives it, without the paper's batch normalisation and weight decay.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from rlexp.core.checks import NonNegative, PositiveCount, PositiveFraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.imitation import CLONE
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target, sharing_encoder
from rlexp.losses.policy import cloned_value_loss
from rlexp.losses.value import error, smallest
from rlexp.nets.actors import DeterministicActor
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import Critics


class TD3(Learner):
    takes_memory = True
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
        value_tau: PositiveFraction | None,
        policy_delay: PositiveCount,
        target_policy_noise: NonNegative,
        target_noise_clip: NonNegative,
        n_critics: PositiveCount,
        bc_alpha: NonNegative | None = None,
    ) -> None:
        actor, critics = DeterministicActor(spaces, architecture), Critics(spaces, architecture, n_critics)
        self.actor = Network(sharing_encoder(actor, critics) if architecture.share_encoder else actor)
        self.critic = Network(critics)
        self.actor_target, self.critic_target = Target(self.actor), Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.tau, self.value_tau, self.policy_delay = tau, value_tau or tau, policy_delay
        self.noise_std, self.noise_clip, self.bc_alpha = target_policy_noise, target_noise_clip, bc_alpha
        self.share_encoder, self.action_width = architecture.share_encoder, spaces.action.width
        self.phases = ("critic_and_actor",) if policy_delay == 1 else ("critic_and_actor", "critic")

    def phase(self, updates_done: int) -> str:
        return "critic" if (updates_done + 1) % self.policy_delay else "critic_and_actor"

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        return {"noise": Noise((batch_size, self.action_width))} if self.noise_std else {}

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate = inputs["learning_rate"]
        if phase == CLONE:
            loss = (self.actor.train(state, batch.obs) - batch.action).square().mean()
            state = self.actor_target.blend(self.actor_optimizer.step(state, loss, rate), 1.0)
            return Update(state, {"actor_loss": loss, "actor_mse_loss": loss})

        with torch.no_grad():
            next_action = self.actor_target.eval(state, batch.next_obs)
            if self.noise_std:
                smoothing = (self.noise_std * inputs["noise"]).clamp(-self.noise_clip, self.noise_clip)
                next_action = (next_action + smoothing).clamp(-1.0, 1.0)
            target = batch.reward + batch.discount * smallest(
                self.critic_target.eval(state, batch.next_obs, next_action)
            )
        values = self.critic.train(state, batch.obs, batch.action)
        errors = torch.stack([error(q, target) for q in values])
        critic_loss = batch.mean(errors.square().sum(0))
        state = self.critic_optimizer.step(state, critic_loss, inputs.get("critic_learning_rate", rate))
        if self.share_encoder:
            state = self.actor.borrow(state, self.critic, "encoder.")
        metrics = {
            "critic_loss": critic_loss,
            "critic_value": torch.stack(values).mean(),
            "target_critic_value": target.mean(),
        }

        if phase == "critic_and_actor":
            action = self.actor.train(state, batch.obs)
            q = self.critic.train.first(state, batch.obs, action)
            if self.bc_alpha is None:
                metrics["actor_loss"] = -q.mean()
            else:
                metrics["actor_loss"] = cloned_value_loss(q, action - batch.action, self.bc_alpha)
            state = self.actor_optimizer.step(state, metrics["actor_loss"], rate)
            state = self.critic_target.blend(state, self.value_tau)
            state = self.actor_target.blend(state, self.tau)
        return Update(state, metrics, errors.abs().mean(0))
