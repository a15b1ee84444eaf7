"""The twins of the tasks that hide their velocities."""

from torch import Tensor

from rlexp.envs.tensor_env import State
from rlexp.tasks.classic.cart_pole import CartPole
from rlexp.tasks.classic.pendulum import Pendulum
from rlexp.tasks.no_velocity import CART_POLE_SHOWS, PENDULUM_SHOWS, part_of


class CartPoleNoVel(CartPole):
    def __init__(self) -> None:
        super().__init__()
        self.observation_space = part_of(self.observation_space, CART_POLE_SHOWS)

    def observe(self, state: State) -> Tensor:
        return super().observe(state)[:, CART_POLE_SHOWS]


class PendulumNoVel(Pendulum):
    def __init__(self) -> None:
        super().__init__()
        self.observation_space = part_of(self.observation_space, PENDULUM_SHOWS)

    def observe(self, state: State) -> Tensor:
        return super().observe(state)[:, PENDULUM_SHOWS]
