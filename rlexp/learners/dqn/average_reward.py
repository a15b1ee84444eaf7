"""Values relative to the average reward ρ, after Schneckenreither (2020).

This is the one-function form. The paper learns a second function with another discount to settle near-ties.
"""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from rlexp.core.checks import Fraction, Positive, PositiveFraction
from rlexp.core.errors import RequestError
from rlexp.core.transitions import ReplayBatch


@dataclass(frozen=True)
class AverageReward:
    """`terminal=absorbing` values a terminal state at −ρ/(1 − γ), which keeps the task's best policy.

    `terminal=zero` charges ρ only while the episode lasts, which changes the task.
    """

    gamma: Fraction
    rate: PositiveFraction
    decay: PositiveFraction
    decay_steps: Positive
    min_rate: Fraction
    terminal: Literal["absorbing", "zero"]

    def __post_init__(self) -> None:
        if self.gamma == 1 and self.terminal == "absorbing":
            raise RequestError(
                "algo.gamma=1 makes an absorbing terminal state infinitely costly. Lower it, or set "
                "algo.average_reward.terminal=zero for a task that never terminates."
            )

    def adjusted_reward(self, batch: ReplayBatch, rho: Tensor) -> Tensor:
        """r − ρ, plus γZ on terminal steps. With an absorbing state it holds for spans of any length."""
        if self.terminal == "zero":
            return batch.reward - rho
        return batch.reward - rho * (1 - batch.discount) / (1 - self.gamma)

    def track(self, rho: Tensor, step: dict[str, Tensor], best_now: Tensor, best_next: Tensor) -> Tensor:
        """Move ρ once for each environment whose action was greedy, in order."""
        rate = (self.rate * (step["steps"] * (math.log(self.decay) / self.decay_steps)).exp()).clamp(min=self.min_rate)
        terminated = step["terminated"]
        # The error r + Z − N(s) − ρ is linear in ρ.
        offsets = step["reward"] + (1 - terminated) * best_next - best_now
        slopes = 1 + terminated * (0.0 if self.terminal == "zero" else 1 / (1 - self.gamma))
        # Near γ = 1 a terminal step's slope is so steep that a full step would overshoot and diverge.
        rates = step["greedy"] * rate.minimum(1 / slopes)
        for offset, slope, size in zip(offsets, slopes, rates, strict=True):
            rho = rho + size * (offset - slope * rho)
        return rho
