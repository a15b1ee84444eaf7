"""Models that Stable-Baselines3 itself builds and saves."""

import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv

from tests.interop.odd_envs import Odd, observations, odd


def model_class(algo):
    return getattr(sb3, algo.upper(), None) or getattr(sb3_contrib, "CrossQ" if algo == "crossq" else algo.upper())


def vector_env(seen, actions, count=1):
    return DummyVecEnv([lambda: Odd(seen, actions)] * count)


def assert_same_actions(policy, model, normalizer=None):
    seen = observations(policy.spaces.observation.space)
    ours = np.array([policy(observation) for observation in seen])
    shown = [normalizer.normalize_obs(observation) for observation in seen] if normalizer else seen
    theirs = np.array([model.predict(observation, deterministic=True)[0] for observation in shown])
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    assert len(np.unique(ours, axis=0)) > 1, "it always acts alike"


def save_model(algo, seen="vector", actions="box", env=None, learn=0, **arguments):
    kind = "Cnn" if seen in ("image", "planes") else "MultiInput" if seen in ("camera", "unsorted", "arm") else "Mlp"
    arguments["policy_kwargs"] = {"net_arch": [12, 10]} | arguments.get("policy_kwargs", {})
    arguments |= {"n_steps": 8} if algo in ("ppo", "a2c", "trpo") else {"buffer_size": 50}
    model = model_class(algo)(f"{kind}Policy", env or vector_env(seen, actions), seed=0, device="cpu", **arguments)
    if learn:
        model.learn(learn)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight += torch.randn_like(weight) * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.05)
    model.save("model.zip")
    return model


def import_words(seen="vector", actions="box"):
    return "import", "model.zip", *odd(seen, actions), "out=imported"
