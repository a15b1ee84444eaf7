"""Small data sets under D4RL's keys."""

import functools
import os
from pathlib import Path

import numpy as np

from rlexp.envs import EnvRecipe

_IDS = {"CartPole": "CartPole-v1", "Pendulum": "Pendulum-v1"}


def random_steps(recipe, count, choose=None):
    """Arrays from a seeded random policy, or from `choose(observation)`."""
    steps = []
    with recipe.make() as env:
        env.action_space.seed(0)
        obs, _ = env.reset(seed=0)
        for _ in range(count):
            action = env.action_space.sample() if choose is None else choose(obs)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            steps.append((obs, action, reward, next_obs, terminated, truncated))
            obs = env.reset()[0] if terminated or truncated else next_obs
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return {key: np.array(column) for key, column in zip(keys, zip(*steps, strict=True), strict=True)}


@functools.cache
def random_dataset(env):
    """70 rows, which batches of 16 do not divide."""
    path = Path.home() / f"random-{env}-{os.getpid()}.npz"
    np.savez(path, **random_steps(EnvRecipe(_IDS[env], max_episode_steps=25), 70))
    return path
