"""Building a Stable-Baselines3 model, and moving weights and statistics in and out of it."""

from collections.abc import Sequence
from typing import Any

import stable_baselines3
import torch
from gymnasium import spaces as gym
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import import_extra
from rlexp.core.normalizer import LIMIT, ObservationNormalizer
from rlexp.core.observations import Field, ObservationCodec
from rlexp.interop.sb3.settings import LSTM_SIZE
from rlexp.interop.sb3.weights import IMAGE_FEATURES, TEMPERATURE, Arrays, Kind, Translation


def model_class(kind: Kind, recurrent: bool, masked: bool) -> Any:
    name = "RecurrentPPO" if recurrent else "MaskablePPO" if masked else "CrossQ" if kind == "crossq" else kind.upper()
    return getattr(stable_baselines3, name, None) or getattr(import_extra("sb3_contrib", "sb3-contrib"), name)


def build_model(kind: Kind, env: VecEnv, spaces: Spaces, arguments: dict[str, Any]) -> Any:
    policy, has_image = "Mlp", spaces.observation.has_image
    if isinstance(env.observation_space, gym.Dict):
        policy = "MultiInput"
        if has_image:
            arguments["policy_kwargs"]["features_extractor_kwargs"] = {"cnn_output_dim": IMAGE_FEATURES}
    elif has_image:
        policy = "Cnn"
    recurrent = LSTM_SIZE in arguments["policy_kwargs"]
    algorithm, name = model_class(kind, recurrent, spaces.masked), f"{policy}{'Lstm' * recurrent}Policy"
    if name not in algorithm.policy_aliases:
        raise RequestError(
            f"{algorithm.__name__} has no {name}, which {spaces.observation.space} needs. "
            "Train with backend=rlexp, and export with format=onnx."
        )
    return algorithm(name, env, **arguments)


def translation_for(kind: Kind, model: Any, spaces: Spaces) -> Translation:
    """The model's Dict, if it has one, must list its keys in the order of our fields."""
    space, layers = model.observation_space, model.policy_kwargs["net_arch"]
    depth = len(layers["pi"] if isinstance(layers, dict) else layers)
    keys = list(space.keys()) if isinstance(space, gym.Dict) else None
    bernoulli = isinstance(model.action_space, gym.MultiBinary) and not spaces.masked
    return Translation(kind, spaces, depth, model.use_sde, keys, bernoulli)


def read_weights(model: Any) -> Arrays:
    """On a CPU these are views of the live weights."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in model.policy.state_dict().items()}
    if (temperature := getattr(model, TEMPERATURE, None)) is not None:
        arrays[TEMPERATURE] = temperature.detach().cpu().numpy().reshape(())
    return arrays


def write_weights(model: Any, arrays: Arrays) -> None:
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    if TEMPERATURE in tensors:
        getattr(model, TEMPERATURE).data.copy_(tensors.pop(TEMPERATURE))
    model.policy.load_state_dict(tensors)


def normalised(env: VecEnv, codec: ObservationCodec, observations: bool, rewards: bool, gamma: float) -> VecNormalize:
    """Like ours, it leaves the discrete parts of an observation alone."""
    keys = None
    if isinstance(space := env.observation_space, gym.Dict):
        keys = [key for key, field in zip(space.keys(), codec.fields, strict=True) if field.kind == "vector"]
    limits: dict[str, Any] = {"clip_obs": LIMIT, "clip_reward": LIMIT}
    return VecNormalize(env, norm_obs=observations, norm_reward=rewards, gamma=gamma, norm_obs_keys=keys, **limits)


def give_statistics(wrapper: VecNormalize, normalizer: ObservationNormalizer, codec: ObservationCodec) -> None:
    moments = normalizer.moments
    for field, running in _running_moments(wrapper, codec):
        running.count = moments.count
        running.mean = moments.mean[field.columns].reshape(running.mean.shape).copy()
        running.var = moments.variance[field.columns].reshape(running.var.shape).copy()


def take_statistics(wrapper: VecNormalize, normalizer: ObservationNormalizer, codec: ObservationCodec) -> None:
    set_statistics(normalizer, _running_moments(wrapper, codec))


def set_statistics(normalizer: ObservationNormalizer, fields: Sequence[tuple[Field, Any]]) -> None:
    """Each field comes with an object that has its `mean`, `var` and `count`."""
    moments = normalizer.moments
    for field, running in fields:
        moments.count = float(running.count)
        moments.mean[field.columns], moments.variance[field.columns] = running.mean.ravel(), running.var.ravel()
    normalizer.load_state_dict(normalizer.state_dict())  # works out its shift and scale again


def _running_moments(wrapper: VecNormalize, codec: ObservationCodec) -> list[tuple[Field, Any]]:
    running, space = wrapper.obs_rms, wrapper.observation_space
    if not (isinstance(running, dict) and isinstance(space, gym.Dict)):
        return [(codec.fields[0], running)]
    return [(field, running[key]) for key, field in zip(space.keys(), codec.fields, strict=True) if key in running]
