"""The spaces that Stable-Baselines3 cannot work with, each as a phrase for a refusal."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.env_spaces import Spaces
from rlexp.core.spaces import choices_and_starts, leaves

_SMALLEST_IMAGE = 36


def unfit_spaces(spaces: Spaces) -> Iterator[str]:
    """What it cannot take, however the spaces are presented to it."""
    if spaces.action.continuous and not np.isfinite([spaces.action.low, spaces.action.high]).all():
        yield f"unbounded actions ({spaces.action.space})"
    for field in spaces.observation.fields:
        if field.kind == "image" and len(field.space.shape or ()) != 3:
            yield f"images that do not have three axes ({field.space})"
        elif field.kind == "image" and sorted(field.space.shape or ())[1] < _SMALLEST_IMAGE:
            yield f"images under {_SMALLEST_IMAGE} pixels ({field.space})"


def unlike_its_own(spaces: Spaces) -> Iterator[str]:
    """What its models cannot take or give directly, though `EnvsAdapter` could show it in another form."""
    observation, action = spaces.observation.space, spaces.action.space
    parts = observation.values() if isinstance(observation, gym.Dict) else [observation]
    if any(isinstance(part, gym.Dict | gym.Tuple) for part in parts):
        yield f"Tuple or nested observations ({observation})"
    elif isinstance(observation, gym.Dict) and any("." in key or not key for key in observation):
        yield f"observation keys with dots ({observation})"
    if isinstance(action, gym.Dict | gym.Tuple):
        yield f"Dict or Tuple actions ({action})"
    elif isinstance(action, gym.Box) and action.low.dtype.kind != "f":
        yield f"whole-number Box actions ({action})"
    for role, space in (("observation", observation), ("action", action)):
        for _, leaf in leaves(space, role):
            if isinstance(leaf, gym.Discrete | gym.MultiDiscrete) and choices_and_starts(leaf)[1].any():
                yield f"a discrete {role} whose start is not 0 ({leaf})"
            elif isinstance(leaf, gym.MultiDiscrete | gym.MultiBinary) and len(leaf.shape) > 1:
                yield f"a {type(leaf).__name__} {role} with several axes ({leaf})"
