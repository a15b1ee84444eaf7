"""A policy as a Stable-Baselines3 zip, which loads where rlexp is not installed."""

import io
import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import spaces as gym
from stable_baselines3.common.utils import LinearSchedule

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.schedules import Constant, Linear, schedule
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines import Engine
from rlexp.envs import EnvRecipe
from rlexp.interop.sb3 import model as sb3_model
from rlexp.interop.sb3.envs import SpacesOnly
from rlexp.interop.sb3.settings import SCHEDULE_KEYS, Algo, kind_of, lacking, model_arguments
from rlexp.interop.sb3.spaces import unfit_spaces, unlike_its_own
from rlexp.interop.sb3.stacks import stacking_advice
from rlexp.interop.sb3.weights import ON_POLICY
from rlexp.interop.sb3.zip_file import FRAME_STYLE, NEEDS_STATISTICS
from rlexp.nets import Architecture
from rlexp.run.policy_file import PolicyFile

_NETWORK_KEYS = {"encoder", "layer_norm", "dueling", "noisy", "head", "squashed_actions", "memory", "action_masks"}
_NETWORK_KEYS |= {"critics", "dropout_rate", "batch_norm"}
_USUAL_BUFFER_SIZE = 1_000_000
_PREDICTING = {
    "RecurrentPPO": [
        "It is sb3-contrib's, and needs its memory: action, state = model.predict(obs, state, episode_start)"
    ],
    "MaskablePPO": [
        "It is sb3-contrib's, and needs the mask, apart from the observation: model.predict(obs, action_masks=mask)"
    ],
}


@dataclass(frozen=True)
class Exported:
    class_name: str
    model: bytes
    statistics: bytes | None  # a `VecNormalize` file, if the policy needs one
    left_out: list[str]  # settings of training alone that the model does not carry
    stacking: list[str]  # how to stack its frames, if it takes several
    predicting: list[str]  # what its `predict` needs beside the observation


def to_sb3(saved: PolicyFile, trust: bool) -> Exported:
    algo, spaces = saved.about["algo"], saved.spaces
    kind, n_envs = kind_of(algo), int(saved.about["env"]["n_envs"])
    missing = lacking(algo, n_envs, spaces.masked)
    unfit = [text for key, text in missing.items() if key in _NETWORK_KEYS]
    if unfit := [*unfit, *_unfit(spaces, saved.normalization is not None)]:
        raise RequestError(f"Stable-Baselines3 cannot represent {'; '.join(unfit)}. Use format=onnx.")
    policy = saved.build(trust, Engine("eager", torch.device("cpu")))

    arguments = model_arguments(algo, Architecture(**saved.blueprint["architecture"]), n_envs, spaces)
    rates, left_out = _rates(algo)
    arguments |= rates | {"device": "cpu"} | ({} if kind in ON_POLICY else {"buffer_size": 1})
    if kind == "ppo" and {"batch_size", "n_steps"} & set(missing):
        arguments["normalize_advantage"] = False
    with GLOBAL_GENERATORS.seeded(0):
        env = SpacesOnly(n_envs, spaces.observation.space, spaces.action.space)
        model = sb3_model.build_model(kind, env, spaces, arguments)
    sb3_model.write_weights(model, sb3_model.translation_for(kind, model, spaces).to_sb3(saved.networks))
    model.num_timesteps = int(saved.about["steps"])
    if kind not in ON_POLICY:
        model.buffer_size = _USUAL_BUFFER_SIZE  # which is allocated only when the zip is loaded

    statistics = None
    if policy.normalizer is not None:
        rewards = bool(saved.about["env"]["normalize_reward"])
        wrapper = sb3_model.normalised(env, spaces.observation, True, rewards, arguments["gamma"])
        sb3_model.give_statistics(wrapper, policy.normalizer, spaces.observation)
        statistics = pickle.dumps(wrapper, protocol=4)
        setattr(model, NEEDS_STATISTICS, True)
    frames, style = _frames(saved), saved.about["env"].get("frame_style", "repeat")
    setattr(model, FRAME_STYLE, style)
    stacking = stacking_advice(spaces.observation.space, frames, style) if frames > 1 else []
    file = io.BytesIO()
    model.save(file)
    name, left_out = type(model).__name__, [*missing.values(), *left_out]
    return Exported(name, file.getvalue(), statistics, left_out, stacking, _PREDICTING.get(name, []))


def _frames(saved: PolicyFile) -> int:
    """Only Atari's games stack by default. The module in front of an id is a stranger's, and is never imported."""
    env = saved.about["env"]
    with suppress(RequestError):  # the environment is not registered here
        name, atari = env["id"].rpartition(":")[2], False if env.get("atari") is False else None
        return EnvRecipe(name, frame_stack=env.get("frame_stack"), atari=atari).frames
    return 1


def _unfit(spaces: Spaces, normalised: bool) -> Iterator[str]:
    yield from unfit_spaces(spaces)
    yield from unlike_its_own(spaces)
    if normalised and any(isinstance(field.space, gym.MultiBinary) for field in spaces.observation.fields):
        yield "env.normalize_obs=true on MultiBinary observations"


def _rates(algo: Algo) -> tuple[dict[str, Any], list[str]]:
    """Only its own schedule classes go into the zip. Any other schedule becomes its first value."""
    rates: dict[str, Any] = {}
    left_out = []
    for key in (key for key in SCHEDULE_KEYS if algo.get(key) is not None):
        try:
            rate = schedule()(algo[key])
        except ValueError:  # the user's own, whose code is not imported
            left_out.append(f"the schedule of algo.{key}")
            continue
        if isinstance(rate, Linear) and rate.fraction > 0:
            rates[key] = LinearSchedule(rate.start, rate.end, rate.fraction)
            continue
        rates[key] = rate(1.0)
        left_out += [] if isinstance(rate, Constant) else [f"the schedule of algo.{key}"]
    return rates, left_out
