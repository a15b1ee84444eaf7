"""Soft Actor-Critic (Haarnoja et al., 2018, "Soft Actor-Critic Algorithms and Applications").

With other critics and more updates it is TQC, REDQ, DroQ or RLPD, whose files in `conf/algo` name their papers.

Departures: α is learned through log α, as in Stable-Baselines3. Replay priorities, if used, are the critics'
mean absolute error, and importance weights apply to the critics' loss alone.
"""

import math
from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor

from rlexp.core.checks import PositiveCount, PositiveFraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.critic_heads import CriticHead, ScalarCritics, SoftBackup
from rlexp.learners.imitation import CLONE, clone
from rlexp.learners.learner import Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target, sharing_encoder
from rlexp.learners.temperature import EntropyCoefficient, SoftLearner
from rlexp.learners.temperature import LogTemperature as LogTemperature
from rlexp.nets.actors import soft_actor
from rlexp.nets.architecture import Architecture

_CRITICS_ALONE = "_critics_alone"


class SAC(SoftLearner):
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
        target_update_interval: PositiveCount,
        ent_coef: EntropyCoefficient,
        target_entropy: float | Literal["auto"],
        n_critics: PositiveCount,
        use_sde: bool,
        log_std_init: float,
        critics: CriticHead = ScalarCritics(),  # noqa: B008 (it is frozen)
        policy_delay: PositiveCount = 1,
        target_entropy_scale: float = 1.0,
        backup_entropy: bool = True,
    ) -> None:
        actor = soft_actor(spaces, architecture, use_sde, log_std_init)
        critic = critics.build(spaces, architecture, n_critics)
        self.actor = Network(sharing_encoder(actor, critic) if architecture.share_encoder else actor)
        self.critic = Network(critic)
        self.critic_target = Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.add_temperature(ent_coef)
        usual_entropy = -spaces.action.width * target_entropy_scale
        self.target_entropy = usual_entropy if target_entropy == "auto" else target_entropy
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.tau, self.target_update_interval, self.policy_delay = tau, target_update_interval, policy_delay
        self.share_encoder, self.use_sde, self.drops = (
            architecture.share_encoder,
            use_sde,
            architecture.dropout_rate > 0,
        )
        self.critic_head, self.n_critics, self.backup_entropy = critics, n_critics, backup_entropy
        period = math.lcm(target_update_interval, policy_delay)
        self.phases = tuple(dict.fromkeys(SAC.phase(self, done) for done in range(period)))

    def phase(self, updates_done: int) -> str:
        target = "keep_target" if updates_done % self.target_update_interval else "blend"
        return target + _CRITICS_ALONE if (updates_done + 1) % self.policy_delay else target

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        return {**self.action_noise(batch_size), **self.critic_head.noise(self.n_critics)}

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate, head = inputs["learning_rate"], self.critic_head
        if phase == CLONE:
            return clone(self.actor, self.actor_optimizer, state, batch, rate)
        alpha = self.alpha(state)  # its value from before this update
        if steps_actor := not phase.endswith(_CRITICS_ALONE):
            action, log_prob = self.actor.train.sample(state, batch.obs, inputs["noise"])

        with torch.no_grad():
            next_noise = inputs.get("next_noise", inputs["noise"])
            next_action, next_log_prob = self.actor.eval.sample(state, batch.next_obs, next_noise)
            target = self.critic_target.train if self.drops else self.critic_target.eval  # DroQ's dropout stays on
            following = head.outputs(target, state, batch.next_obs, next_action)
            backup = SoftBackup(batch.reward, batch.discount, (alpha if self.backup_entropy else 0.0) * next_log_prob)
        losses, errors = head.fit(
            head.outputs(self.critic.train, state, batch.obs, batch.action), following, backup, inputs
        )
        metrics = {"critic_loss": batch.mean(losses)}
        state = self.critic_optimizer.step(state, metrics["critic_loss"], inputs.get("critic_learning_rate", rate))

        if steps_actor:
            metrics["actor_loss"] = (alpha * log_prob - head.judge(self.critic.train(state, batch.obs, action))).mean()
            state = self.actor_optimizer.step(state, metrics["actor_loss"], rate)
            state, tuned = self.tune_temperature(state, log_prob.mean() + self.target_entropy, rate)
            metrics = tuned | metrics

        if self.share_encoder:
            state = self.actor.borrow(state, self.critic, "encoder.")
        if phase.startswith("blend"):
            state = self.critic_target.blend(state, self.tau)
        return Update(state, metrics | {"ent_coef": alpha}, errors)
