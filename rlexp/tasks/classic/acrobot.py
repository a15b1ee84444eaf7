"""Swinging up two links with a motor at the joint between them (Sutton, 1996).

Each link has unit mass, length and moment of inertia, and its centre of mass at its middle.
"""

import math

import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from rlexp.envs.tensor_env import State, TensorEnv
from rlexp.tasks.classic.common import centred_box, uniform, wrapped

_GRAVITY, _DT = 9.8, 0.2
_MOST_SPINS = 4 * math.pi, 9 * math.pi


class Acrobot(TensorEnv):
    """The state is both angles, which are 0 when the links hang, and then both spins."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = centred_box(1, 1, 1, 1, *_MOST_SPINS), Discrete(3)

    def initial_state(self, n: int) -> State:
        return {"motion": uniform(0.1, n, 4)}

    def transition(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        motion, torque = state["motion"], action - 1.0
        k1 = _rates(motion, torque)  # one step of the fourth-order Runge-Kutta method
        k2 = _rates(motion + _DT / 2 * k1, torque)
        k3 = _rates(motion + _DT / 2 * k2, torque)
        k4 = _rates(motion + _DT * k3, torque)
        upper, lower, *spins = (motion + _DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)).unbind(1)
        spins = [spin.clamp(-most, most) for spin, most in zip(spins, _MOST_SPINS, strict=True)]
        high_enough = -upper.cos() - (upper + lower).cos() > 1
        return (
            {"motion": torch.stack([wrapped(upper), wrapped(lower), *spins], 1)},
            high_enough.float() - 1,
            high_enough,
        )

    def observe(self, state: State) -> Tensor:
        upper, lower, *spins = state["motion"].unbind(1)
        return torch.stack([upper.cos(), upper.sin(), lower.cos(), lower.sin(), *spins], 1)


def _rates(motion: Tensor, torque: Tensor) -> Tensor:
    """Solves [[a, b], [b, c]]·accelerations = [upper_force, lower_force], whose matrix is the inertia."""
    upper, lower, upper_spin, lower_spin = motion.unbind(1)
    sin, cos = lower.sin(), lower.cos()
    a, b, c = 3.5 + cos, 1.25 + 0.5 * cos, 1.25
    lower_weight = 0.5 * _GRAVITY * (upper + lower).sin()
    upper_force = sin * lower_spin * (0.5 * lower_spin + upper_spin) - 1.5 * _GRAVITY * upper.sin() - lower_weight
    lower_force = torque - 0.5 * sin * upper_spin.square() - lower_weight
    determinant = a * c - b.square()
    accelerations = (c * upper_force - b * lower_force) / determinant, (a * lower_force - b * upper_force) / determinant
    return torch.stack([upper_spin, lower_spin, *accelerations], 1)
