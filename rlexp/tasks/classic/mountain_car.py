"""Rocking a weak car out of a valley (Moore, 1990), whose height is sin 3x."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rlexp.envs.tensor_env import State, TensorEnv
from rlexp.tasks.classic.common import centred_box, uniform

_WALL, _END, _MOST_SPEED, _GRAVITY = -1.2, 0.6, 0.07, 0.0025


class MountainCar(TensorEnv):
    def __init__(self) -> None:
        low, high = np.array([[_WALL, -_MOST_SPEED], [_END, _MOST_SPEED]], np.float32)
        self.observation_space, self.action_space = Box(low, high), Discrete(3)

    def initial_state(self, n: int) -> State:
        return {"place": uniform(0.1, n) - 0.5, "speed": torch.zeros(n)}

    def transition(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        state, arrived = _driven(state, push=0.001 * (action - 1), flag=0.5)
        return state, torch.full_like(state["place"], -1), arrived

    def observe(self, state: State) -> Tensor:
        return torch.stack([state["place"], state["speed"]], 1)


class MountainCarContinuous(MountainCar):
    def __init__(self) -> None:
        super().__init__()
        self.action_space = centred_box(1)

    def transition(self, state: State, action: Tensor) -> tuple[State, Tensor, Tensor]:
        state, arrived = _driven(state, push=0.0015 * action[:, 0].clamp(-1, 1), flag=0.45)
        return state, 100 * arrived - 0.1 * action[:, 0].square(), arrived


def _driven(state: State, push: Tensor, flag: float) -> tuple[State, Tensor]:
    """The new state, and whether the car has reached the flag."""
    speed = (state["speed"] + push - _GRAVITY * (3 * state["place"]).cos()).clamp(-_MOST_SPEED, _MOST_SPEED)
    place = (state["place"] + speed).clamp(_WALL, _END)
    speed = torch.where(place <= _WALL, speed.clamp(min=0), speed)
    return {"place": place, "speed": speed}, (place >= flag) & (speed >= 0)
