"""The weight α of entropy, which SAC and its kin fix or learn."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from rlexp.core.checks import is_number
from rlexp.core.streams import Noise
from rlexp.learners.learner import Learner
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, State


def _check_ent_coef(value: Any) -> float | str:
    try:
        if is_number(value) and value >= 0:
            return float(value)
        if value == "auto" or (value.startswith("auto_") and 0 < float(value.removeprefix("auto_")) < math.inf):
            return str(value)
    except (AttributeError, ValueError):
        pass
    raise ValueError("a number of at least 0, auto, or auto_0.1 to learn it from that start")


EntropyCoefficient = Annotated[float | str, _check_ent_coef]


class LogTemperature(nn.Module):
    def __init__(self, start: float) -> None:
        super().__init__()
        self.log_alpha = nn.Parameter(torch.tensor(math.log(start)))

    def forward(self) -> Tensor:
        return self.log_alpha


class SoftLearner(Learner):
    """One whose actor is rewarded for its entropy."""

    actor: Network

    def add_temperature(self, ent_coef: float | str) -> None:
        self.fixed_alpha = None if isinstance(ent_coef, str) else ent_coef
        if isinstance(ent_coef, str):
            self.temperature = Network(LogTemperature(float(ent_coef.partition("_")[2] or 1)))
            self.temperature_optimizer = Optimizer(Optimization(), self.temperature)
            self.exploration_parts = ("temperature", "temperature_optimizer")

    def alpha(self, state: State) -> Tensor:
        """No gradient reaches it."""
        if self.fixed_alpha is None:
            return self.temperature.eval(state).detach().exp()
        return torch.full((), self.fixed_alpha, device=state[self.actor.name].device)

    def tune_temperature(
        self, state: State, shortfall: Tensor, rate: Tensor, through_log: bool = True
    ) -> tuple[State, dict[str, Tensor]]:
        """α rises while `shortfall`, the target entropy less the policy's, is above 0. Also returns a metric."""
        if self.fixed_alpha is not None:
            return state, {}
        log_alpha = self.temperature.train(state)
        loss = -(log_alpha if through_log else log_alpha.exp()) * shortfall.detach()
        return self.temperature_optimizer.step(state, loss, rate), {"ent_coef_loss": loss}

    def action_noise(self, batch_size: int) -> Mapping[str, Noise]:
        """For actions at s and at s′. gSDE draws one matrix for the whole update."""
        noise = self.actor.module.exploration_noise(batch_size)
        if self.actor.module.holds_noise:
            return {"noise": replace(noise, shape=noise.shape[1:])}
        return {"noise": noise, "next_noise": noise}
