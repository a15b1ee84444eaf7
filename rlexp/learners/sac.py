"""Soft Actor-Critic (Haarnoja et al., 2018, "Soft Actor-Critic Algorithms and Applications").

Departures: α is learned through log α, as in Stable-Baselines3. Replay priorities, if used, are the critics'
mean absolute error, and importance weights apply to the critics' loss alone.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn

from rlexp.core.checks import PositiveCount, PositiveFraction, is_number
from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.imitation import CLONE, clone
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State, Target, sharing_encoder
from rlexp.losses.value import error, smallest, soft_target
from rlexp.nets.actors import SquashedGaussianActor, StateDependentActor
from rlexp.nets.architecture import Architecture
from rlexp.nets.critics import Critics


def _check_ent_coef(value: Any) -> float | str:
    try:
        if is_number(value) and value >= 0:
            return float(value)
        if value == "auto" or (value.startswith("auto_") and 0 < float(value.removeprefix("auto_")) < math.inf):
            return str(value)
    except (AttributeError, ValueError):
        pass
    raise ValueError("a number of at least 0, auto, or auto_0.1 to learn it from that start")


class LogTemperature(nn.Module):
    def __init__(self, start: float) -> None:
        super().__init__()
        self.log_alpha = nn.Parameter(torch.tensor(math.log(start)))

    def forward(self) -> Tensor:
        return self.log_alpha


class SAC(Learner):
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
        ent_coef: Annotated[float | str, _check_ent_coef],
        target_entropy: float | Literal["auto"],
        n_critics: PositiveCount,
        use_sde: bool,
        log_std_init: float,
    ) -> None:
        actor: nn.Module = (
            StateDependentActor(spaces, architecture, log_std_init=log_std_init)
            if use_sde
            else SquashedGaussianActor(spaces, architecture)
        )
        critics = Critics(spaces, architecture, n_critics)
        self.actor = Network(sharing_encoder(actor, critics) if architecture.share_encoder else actor)
        self.critic = Network(critics)
        self.critic_target = Target(self.critic)
        self.actor_optimizer = Optimizer(optimization, self.actor)
        self.critic_optimizer = Optimizer(optimization, self.critic)
        self.fixed_alpha = None if isinstance(ent_coef, str) else ent_coef
        if isinstance(ent_coef, str):
            self.temperature = Network(LogTemperature(float(ent_coef.partition("_")[2] or 1)))
            self.temperature_optimizer = Optimizer(Optimization(), self.temperature)
            self.exploration_parts = ("temperature", "temperature_optimizer")
        self.target_entropy = -spaces.action.width if target_entropy == "auto" else target_entropy
        self.schedules = {"learning_rate": learning_rate}
        if critic_learning_rate is not None:
            self.schedules["critic_learning_rate"] = critic_learning_rate
        self.tau, self.target_update_interval = tau, target_update_interval
        self.share_encoder, self.use_sde = architecture.share_encoder, use_sde
        self.phases = ("blend",) if target_update_interval == 1 else ("blend", "keep_target")

    def phase(self, updates_done: int) -> str:
        return "keep_target" if updates_done % self.target_update_interval else "blend"

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        noise = self.actor.module.exploration_noise(batch_size)
        # gSDE draws one matrix for the whole update.
        return (
            {"noise": replace(noise, shape=noise.shape[1:])} if self.use_sde else {"noise": noise, "next_noise": noise}
        )

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        rate = inputs["learning_rate"]
        if phase == CLONE:
            return clone(self.actor, self.actor_optimizer, state, batch, rate)
        action, log_prob = self.actor.train.sample(state, batch.obs, inputs["noise"])

        metrics: dict[str, Tensor] = {}
        if self.fixed_alpha is None:
            log_alpha = self.temperature.train(state)
            alpha = log_alpha.detach().exp()  # its value from before this update
            metrics["ent_coef_loss"] = -log_alpha * (log_prob.detach().mean() + self.target_entropy)
            state = self.temperature_optimizer.step(state, metrics["ent_coef_loss"], rate)
        else:
            alpha = torch.full_like(rate, self.fixed_alpha)

        with torch.no_grad():
            next_action, next_log_prob = self.actor.eval.sample(
                state, batch.next_obs, inputs.get("next_noise", inputs["noise"])
            )
            next_q = smallest(self.critic_target.eval(state, batch.next_obs, next_action))
            target = soft_target(batch.reward, batch.discount, next_q, next_log_prob, alpha)
        errors = torch.stack([error(q, target) for q in self.critic.train(state, batch.obs, batch.action)])
        critic_loss = 0.5 * batch.mean(errors.square().sum(0))
        state = self.critic_optimizer.step(state, critic_loss, inputs.get("critic_learning_rate", rate))

        actor_loss = (alpha * log_prob - smallest(self.critic.train(state, batch.obs, action))).mean()
        state = self.actor_optimizer.step(state, actor_loss, rate)

        if self.share_encoder:
            state = self.actor.borrow(state, self.critic, "encoder.")
        if phase == "blend":
            state = self.critic_target.blend(state, self.tau)
        metrics |= {"critic_loss": critic_loss, "actor_loss": actor_loss, "ent_coef": alpha}
        return Update(state, metrics, errors.abs().mean(0))
