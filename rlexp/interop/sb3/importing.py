"""A saved Stable-Baselines3 model's weights and statistics, as one of our policies."""

import re
from typing import Any

import numpy as np
import torch
from gymnasium import spaces as gym

from rlexp.agents.policy import Policy
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.masks import MASK, has_mask
from rlexp.core.normalizer import ObservationNormalizer
from rlexp.engines import Engine
from rlexp.interop.sb3.model import set_statistics
from rlexp.interop.sb3.spaces import unlike_its_own
from rlexp.interop.sb3.stacks import frames_in
from rlexp.interop.sb3.statistics import Statistics
from rlexp.interop.sb3.weights import ON_POLICY, Arrays, Translation
from rlexp.interop.sb3.zip_file import NEEDS_STATISTICS, SavedModel, class_name, printed_numbers
from rlexp.learners import Learner
from rlexp.learners.weights import load_parts, save_parts
from rlexp.nets import Architecture

_RIGHT_ENV = "Name the environment, with its wrappers, that it was trained in."


def was_normalised(model: SavedModel) -> bool:
    """Whether the zip shows signs of `VecNormalize`. An off-policy model that it wrote itself shows none."""
    has_raw_observation = model.data.get("_last_original_obs") is not None
    return bool(model.data.get(NEEDS_STATISTICS)) or (model.kind in ON_POLICY and has_raw_observation)


def require_same_spaces(model: SavedModel, spaces: Spaces, env_id: str) -> None:
    """Sizes are checked again with the weights, but nothing there shows an action's bounds."""
    if unfit := list(unlike_its_own(spaces)):
        raise RequestError(f"{env_id} has {'; '.join(unfit)}, unlike any Stable-Baselines3 model. {_RIGHT_ENV}")
    seen = spaces.observation.space
    if spaces.masked and MASK in _key_order(model.entry("observation_space")) and not has_mask(seen):
        raise RequestError(
            f'{model.path} has "{MASK}" among its observations, and with env.action_masks=true rlexp gives the mask '
            "to no layer. Keep using it in Stable-Baselines3."
        )
    for role, space in (("observation", seen), ("action", spaces.action.space)):
        theirs = model.entry(f"{role}_space")
        if (difference := _difference(theirs, space, role == "action", spaces.observation.has_image)) is not None:
            frames = frames_in(model, space) if role == "observation" else 1
            hint = f" If it was trained on stacked frames, add env.frame_stack={frames}." if frames > 1 else ""
            raise RequestError(
                f"{model.path} is for {role}s with {ascii(difference)[1:-1]}, and {env_id} has {space}. "
                f"{_RIGHT_ENV}{hint}"
            )


def _difference(theirs: dict[str, Any], ours: gym.Space[Any], is_action: bool, has_image: bool) -> str | None:
    kind = class_name(theirs.get(":type:")).rpartition(".")[2]
    if kind != type(ours).__name__:
        return f"a {kind} space"
    if isinstance(ours, gym.Dict):
        return None if set(keys := _key_order(theirs)) == set(ours.keys()) else f"the keys {', '.join(keys)}"
    shape, own = theirs.get("_shape", theirs.get("shape")), list(ours.shape or ())
    if shape != own and not (has_image and not is_action and shape == [*own[2:], *own[:2]]):
        return f"the shape {shape}"
    for name in ("n", "nvec", *(("low", "high") if is_action else ())):
        values = printed_numbers(theirs.get(name))
        if hasattr(ours, name) and values is not None:
            mine = np.ravel(getattr(ours, name))
            if values.shape != mine.shape or not np.allclose(values, mine, rtol=1e-6, atol=1e-7):
                return f"{name} {theirs[name]}"
    return None


def _key_order(space: dict[str, Any]) -> list[str]:
    """From the printed `{'key': Box(…), …}`, or the list of pairs that older versions print."""
    return re.findall(r"'([^']+)'[:,] [A-Z]\w+\(", str(space.get("spaces")))


def imported_policy(model: SavedModel, learner: Learner, spaces: Spaces, statistics: Statistics | None) -> Policy:
    """`learner` was built from the model's own settings."""
    network, device = learner.networks[learner.acts_with], torch.device("cpu")
    kind, state, observation = model.kind, learner.initial_state(device), spaces.observation
    architecture = Architecture(**network.module.blueprint["architecture"])
    keys = [field.name for field in observation.fields] if isinstance(observation.space, gym.Dict) else None
    depth = len(architecture.widths("pi" if learner.acts_with == "actor" else "qf"))
    is_binary = isinstance(spaces.action.space, gym.MultiBinary) and not model.maskable
    translation = Translation(kind, spaces, depth, network.module.holds_noise, keys, is_binary)
    order = None if keys is None else _key_order(model.entry("observation_space"))
    arrays = _with_full_std(model.arrays, spaces.action.width)
    weights = translation.from_sb3(arrays, save_parts(learner.networks, state), order)
    if extra := sorted(set(arrays) - set(translation.to_sb3(weights))):
        raise RequestError(
            f"{model.path} has the layer {ascii(extra[0])[1:-1]}, for which rlexp's networks have no place. "
            "Keep using it in Stable-Baselines3."
        )
    load_parts(learner.networks, state, weights)
    normalizer = _normalizer(statistics, spaces) if statistics and statistics.observations else None
    return Policy(network, state, Engine("eager", device), spaces, normalizer)


def _with_full_std(arrays: Arrays, action_width: int) -> Arrays:
    """gSDE with `full_std=False` keeps one column of σ."""
    if "log_std" in arrays and arrays["log_std"].shape[1:] == (1,):
        return arrays | {"log_std": arrays["log_std"].repeat(action_width, axis=1)}
    return arrays


def _normalizer(statistics: Statistics, spaces: Spaces) -> ObservationNormalizer:
    normalizer = ObservationNormalizer(spaces.observation)
    fields = {field.name: field for field in spaces.observation.fields if field.kind == "vector"}
    theirs = {key: running.mean.size for key, running in statistics.observations.items()}
    ours = {key: field.columns.stop - field.columns.start for key, field in fields.items()}
    if theirs != ours:
        raise RequestError(
            f"The VecNormalize file covers {_sizes(theirs)}, and rlexp would normalise {_sizes(ours)}. "
            "Name the file that was saved with this model. One with norm_obs_keys must cover every continuous key, "
            "and with stacked frames, VecNormalize must have been outside VecFrameStack."
        )
    set_statistics(normalizer, [(field, statistics.observations[key]) for key, field in fields.items()])
    return normalizer


def _sizes(sizes: dict[str, int]) -> str:
    return ", ".join(f"{size} values" + (f" of {key!r}" if key else "") for key, size in sizes.items())
