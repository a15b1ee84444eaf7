"""Balancing a pole on a cart (Barto, Sutton and Anderson, 1983), without friction and by Euler's method."""

import math

import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from rlexp.envs.tensor_env import State, TensorEnv
from rlexp.tasks.classic.common import centred_box, uniform

_GRAVITY, _PUSH, _DT = 9.8, 10.0, 0.02
_POLE_MASS, _TOTAL_MASS, _HALF_LENGTH = 0.1, 1.1, 0.5
_TRACK_END, _FALLEN = 2.4, math.radians(12)


class CartPole(TensorEnv):
    """The state is the cart's place and speed, and the pole's angle and spin."""

    def __init__(self) -> None:
        self.observation_space = centred_box(2 * _TRACK_END, math.inf, 2 * _FALLEN, math.inf)
        self.action_space = Discrete(2)

    def initial_state(self, n: int) -> State:
        return {"motion": uniform(0.05, n, 4)}

    def transition(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        place, speed, angle, spin = state["motion"].unbind(1)
        sin, cos, share = angle.sin(), angle.cos(), _POLE_MASS / _TOTAL_MASS
        thrust = _PUSH / _TOTAL_MASS * (2 * action - 1) + share * _HALF_LENGTH * spin.square() * sin
        turning = (_GRAVITY * sin - thrust * cos) / (_HALF_LENGTH * (4 / 3 - share * cos.square()))
        acceleration = thrust - share * _HALF_LENGTH * turning * cos
        motion = state["motion"] + _DT * torch.stack([speed, acceleration, spin, turning], 1)
        terminated = (motion[:, 0].abs() > _TRACK_END) | (motion[:, 2].abs() > _FALLEN)
        return {"motion": motion}, torch.ones_like(place), terminated

    def observe(self, state: State) -> Tensor:
        return state["motion"]
