"""Gymnasium's CartPole and Pendulum with their velocities hidden, which only a policy with a memory can solve."""

from typing import Any

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.spaces import Box

CART_POLE_SHOWS, PENDULUM_SHOWS = slice(0, 4, 2), slice(0, 2)


def part_of(space: Any, shown: slice) -> Box:
    return Box(space.low[shown], space.high[shown])


class _Showing(gymnasium.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], shown: slice) -> None:
        super().__init__(env)
        self.observation_space, self._shown = part_of(env.observation_space, shown), shown

    def observation(self, observation: Any) -> Any:
        return observation[self._shown].copy()


def cart_pole(render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
    return _Showing(CartPoleEnv(render_mode=render_mode), CART_POLE_SHOWS)


def pendulum(render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
    return _Showing(PendulumEnv(render_mode=render_mode), PENDULUM_SHOWS)


gymnasium.register("CartPoleNoVel-v1", f"{__name__}:cart_pole", reward_threshold=475, max_episode_steps=500)
gymnasium.register("PendulumNoVel-v1", f"{__name__}:pendulum", max_episode_steps=200)
