"""Swinging a rod upright with a weak motor. The rod has unit mass and length."""

import math

import torch
from torch import Tensor

from rlexp.envs.tensor_env import State, TensorEnv
from rlexp.tasks.classic.common import centred_box, uniform, wrapped

_GRAVITY, _INERTIA, _DT = 10.0, 1 / 3, 0.05
_MOST_SPIN, _MOST_TORQUE = 8.0, 2.0


class Pendulum(TensorEnv):
    """The angle is 0 when the rod is upright."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = centred_box(1, 1, _MOST_SPIN), centred_box(_MOST_TORQUE)

    def initial_state(self, n: int) -> State:
        return {"angle": uniform(math.pi, n), "spin": uniform(1, n)}

    def transition(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        angle, spin, torque = state["angle"], state["spin"], action[:, 0].clamp(-_MOST_TORQUE, _MOST_TORQUE)
        cost = angle.square() + 0.1 * spin.square() + 0.001 * torque.square()
        spin = (spin + _DT / _INERTIA * (_GRAVITY / 2 * angle.sin() + torque)).clamp(-_MOST_SPIN, _MOST_SPIN)
        return {"angle": wrapped(angle + _DT * spin), "spin": spin}, -cost, torch.zeros_like(cost, dtype=torch.bool)

    def observe(self, state: State) -> Tensor:
        return torch.stack([state["angle"].cos(), state["angle"].sin(), state["spin"]], 1)
