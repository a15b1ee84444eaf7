"""CrossQ (Bhatt et al., 2024, "CrossQ: Batch Normalization in Deep Reinforcement Learning for Greater Sample
Efficiency and Simplicity"): SAC with batch renormalisation in place of a target network.

Departures, as in sb3-contrib: critics 1024 wide where the paper's are 2048, and the unbiased variance of a batch.
"""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor

from rlexp.core.checks import PositiveCount
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.critic_heads import CriticHead, ScalarCritics, SoftBackup
from rlexp.learners.learner import Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State
from rlexp.learners.temperature import EntropyCoefficient, SoftLearner
from rlexp.nets.actors import soft_actor
from rlexp.nets.architecture import Architecture


class CrossQ(SoftLearner):
    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        *,
        learning_rate: Rate,
        critic_learning_rate: Rate | None,
        ent_coef: EntropyCoefficient,
        target_entropy: float | Literal["auto"],
        n_critics: PositiveCount,
        policy_delay: PositiveCount,
        use_sde: bool,
        log_std_init: float,
        critics: CriticHead = ScalarCritics(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.actor = Network(soft_actor(spaces, architecture, use_sde, log_std_init))
        self.critic = Network(critics.build(spaces, architecture, n_critics))
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.add_temperature(ent_coef)
        self.target_entropy = -spaces.action.width if target_entropy == "auto" else target_entropy
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.critic_head, self.n_critics, self.policy_delay = critics, n_critics, policy_delay
        self.phases = ("critic_and_actor",) if policy_delay == 1 else ("critic_and_actor", "critic")

    def phase(self, updates_done: int) -> str:
        return "critic" if (updates_done + 1) % self.policy_delay else "critic_and_actor"

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        return {**self.action_noise(batch_size), **self.critic_head.noise(self.n_critics)}

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate, alpha, head = inputs["learning_rate"], self.alpha(state), self.critic_head
        with torch.no_grad():
            next_noise = inputs.get("next_noise", inputs["noise"])
            next_action, next_log_prob = self.actor.eval.sample(state, batch.next_obs, next_noise)
        # One pass for (s, a) and (s′, a′), so that both are normalised by the same statistics.
        both = torch.cat([batch.obs, batch.next_obs]), torch.cat([batch.action, next_action])
        now, following = zip(*(q.chunk(2) for q in head.outputs(self.critic.train, state, *both)), strict=True)
        losses, errors = head.fit(
            now, following, SoftBackup(batch.reward, batch.discount, alpha * next_log_prob), inputs
        )
        metrics = {"critic_loss": batch.mean(losses), "ent_coef": alpha}
        state = self.critic_optimizer.step(state, metrics["critic_loss"], inputs.get("critic_learning_rate", rate))

        if phase == "critic_and_actor":
            action, log_prob = self.actor.train.sample(state, batch.obs, inputs["noise"])
            metrics["actor_loss"] = (alpha * log_prob - head.judge(self.critic.eval(state, batch.obs, action))).mean()
            state = self.actor_optimizer.step(state, metrics["actor_loss"], rate)
            state, tuned = self.tune_temperature(state, log_prob.mean() + self.target_entropy, rate)
            metrics |= tuned
        return Update(state, metrics, errors)
