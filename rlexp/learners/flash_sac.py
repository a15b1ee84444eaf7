"""FlashSAC (Kim et al., 2026, "FlashSAC: Fast and Stable Off-Policy Reinforcement Learning for High-Dimensional Robot
Control"). Its agent scales the rewards and holds the exploration noise.

Departures: the learning rate follows the environment's steps, warm-up included, and not the count of updates. An
n-step span that a time limit cuts short is discounted by its true length. There is no mixed precision.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from torch import Tensor

from rlexp.core.checks import Positive, PositiveCount, PositiveFraction, whole
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.critic_heads import CategoricalCritics, SoftBackup
from rlexp.learners.learner import Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target
from rlexp.learners.temperature import EntropyCoefficient, SoftLearner
from rlexp.losses.value import smallest
from rlexp.nets.architecture import Architecture
from rlexp.nets.residual import ResidualActor, ResidualCritics, with_fixed_norms


class FlashSAC(SoftLearner):
    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        *,
        learning_rate: Rate,
        critic_learning_rate: Rate | None,
        tau: PositiveFraction,
        ent_coef: EntropyCoefficient,
        target_entropy: float | Literal["auto"],
        target_entropy_scale: float,
        n_critics: PositiveCount,
        n_atoms: Annotated[int, whole(2)],
        return_bound: Positive,
        policy_delay: PositiveCount,
    ) -> None:
        self.require_no_shared_encoder(architecture.share_encoder)
        self.head = CategoricalCritics(n_atoms, return_bound)
        self.actor = Network(ResidualActor(spaces, architecture))
        self.critic = Network(
            ResidualCritics(spaces, architecture, n_critics, atoms=n_atoms, support=self.head.support)
        )
        self.critic_target = Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.add_temperature(ent_coef)
        usual_entropy = -spaces.action.width * target_entropy_scale
        self.target_entropy = usual_entropy if target_entropy == "auto" else target_entropy
        self.schedules = {
            # The actor steps less often, and so gets through only that share of its schedule.
            "learning_rate": lambda remaining: learning_rate(1 - (1 - remaining) / policy_delay),
            "critic_learning_rate": critic_learning_rate or learning_rate,
        }
        self.tau, self.policy_delay = tau, policy_delay
        self.phases = ("actor_and_critic",) if policy_delay == 1 else ("actor_and_critic", "critic")

    def phase(self, updates_done: int) -> str:
        return "critic" if updates_done % self.policy_delay else "actor_and_critic"

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        return self.action_noise(batch_size)

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        # Whatever is in training mode sees s and s′ together, so that one set of batch statistics covers both.
        both, size, rate = torch.cat([batch.obs, batch.next_obs]), len(batch.obs), inputs["learning_rate"]
        metrics: dict[str, Tensor] = {}
        if phase == "actor_and_critic":
            action, log_prob = (x[:size] for x in self.actor.train.sample(state, both, inputs["noise"].repeat(2, 1)))
            loss = (self.alpha(state) * log_prob - smallest(self.critic.eval(state, batch.obs, action))).mean()
            state = _projected(self.actor, self.actor_optimizer.step(state, loss, rate))
            state, metrics = self.tune_temperature(
                state, log_prob.mean() + self.target_entropy, rate, through_log=False
            )
            metrics["actor_loss"] = loss

        alpha = self.alpha(state)
        with torch.no_grad():
            next_action, next_log_prob = self.actor.eval.sample(state, batch.next_obs, inputs["next_noise"])
            actions = torch.cat([batch.action, next_action])
            following = [logits[size:] for logits in self.critic_target.train.outputs(state, both, actions)]
        now = [logits[:size] for logits in self.critic.train.outputs(state, both, actions)]
        backup = SoftBackup(batch.reward, batch.discount, alpha * next_log_prob)
        losses, errors = self.head.fit(now, following, backup, inputs)
        loss = batch.mean(losses)
        state = _projected(self.critic, self.critic_optimizer.step(state, loss, inputs["critic_learning_rate"]))
        return Update(
            self.critic_target.blend(state, self.tau), metrics | {"critic_loss": loss, "ent_coef": alpha}, errors
        )


def _projected(network: Network, state: State) -> State:
    return network.with_weights(state, with_fixed_norms(network.module, network.split(state[network.name].detach())))
