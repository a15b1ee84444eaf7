"""Twins of Gymnasium's classic control tasks, as `TensorEnv`s. They only train: a score comes from the original."""

from rlexp.envs.tensor_env import TensorEnv
from rlexp.tasks.classic.acrobot import Acrobot
from rlexp.tasks.classic.cart_pole import CartPole
from rlexp.tasks.classic.mountain_car import MountainCar, MountainCarContinuous
from rlexp.tasks.classic.no_velocity import CartPoleNoVel, PendulumNoVel
from rlexp.tasks.classic.pendulum import Pendulum

_ORIGINALS = "gymnasium.envs.classic_control"
TWINS: dict[str, type[TensorEnv]] = {
    f"{_ORIGINALS}.acrobot:AcrobotEnv": Acrobot,
    f"{_ORIGINALS}.cartpole:CartPoleEnv": CartPole,
    f"{_ORIGINALS}.continuous_mountain_car:Continuous_MountainCarEnv": MountainCarContinuous,
    f"{_ORIGINALS}.mountain_car:MountainCarEnv": MountainCar,
    f"{_ORIGINALS}.pendulum:PendulumEnv": Pendulum,
    "rlexp.tasks.no_velocity:cart_pole": CartPoleNoVel,
    "rlexp.tasks.no_velocity:pendulum": PendulumNoVel,
}
"""By the entry point of the original's registration."""
