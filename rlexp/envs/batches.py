"""A batch of observations as rows, and rows as a batch of actions. Both are tensor functions that can be captured."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces as gym
from torch import Tensor

from rlexp.core.device_queue import torch_type
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError
from rlexp.core.observations import Field, fits_shape
from rlexp.core.spaces import Leaf, assemble, choices_and_starts, leaves

UNUSABLE = "an observation with NaN, infinity or a choice outside its space in it"


def described(value: Any) -> str:
    if not isinstance(value, Tensor | np.ndarray):
        return type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')} of shape {tuple(value.shape)}"


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    return tuple(map_leaves(function, part) for part in tree) if isinstance(tree, tuple) else function(tree)


def parts_of(codec_fields: list[Field], observation: Any, n: int) -> list[Tensor]:
    """Each leaf of a batch of `n` observations, as (n, its size), with its shape and type checked."""
    parts = []
    for field in codec_fields:
        where, value = f"{field.name!r} of the observation" if field.path else "the observation", observation
        try:
            for key in field.path:
                value = value[key]
        except (KeyError, IndexError, TypeError):
            raise BadEnvValueError(f"{where} is missing") from None
        fits = isinstance(value, Tensor) and value.shape[:1] == (n,)
        if not (fits and fits_shape(np.broadcast_to(0, tuple(value.shape[1:])), field.space) and _suits(value, field)):
            shape = (n, *(field.space.shape or ()))
            raise BadEnvValueError(
                f"{where} is {described(value)}, where {field.space} needs {field.space.dtype} of shape {shape}"
            )
        parts.append(value.reshape(n, -1))
    return parts


def _suits(value: Tensor, field: Field) -> bool:
    if field.kind == "image":
        return value.dtype == torch.uint8
    return not (value.is_complex() or (field.kind == "discrete" and value.is_floating_point()))


class BatchCodec:
    """It gives the same rows and actions as `ObservationCodec.encode` and `ActionCodec.decode` do one by one."""

    def __init__(self, spaces: Spaces, n: int, device: torch.device) -> None:
        self._spaces, self._n = spaces, n
        self._action_leaves = [leaf for _, leaf in leaves(spaces.action.space, "action")]
        self._action_limits = [_limits(leaf, device) for leaf in self._action_leaves]
        fields = spaces.observation.fields
        self._limits = [_limits(field.space, device) if field.kind == "discrete" else None for field in fields]

    def rows(self, observation: Any) -> tuple[Tensor, Tensor]:
        """The rows, and a flag for each that is `UNUSABLE`."""
        codec, columns = self._spaces.observation, []
        parts = parts_of(codec.fields, observation, self._n)
        unusable = torch.zeros(self._n, dtype=torch.bool, device=parts[0].device)
        for field, part, limits in zip(codec.fields, parts, self._limits, strict=True):
            if limits is not None:
                inside = part.long().clamp(*limits)  # a network may index with it before the flag is read
                unusable, part = unusable | (inside != part).any(1), inside - limits[0]
            if field.kind != "image" and codec.dtype != np.int64:
                part = part.float()
                unusable = unusable | ~(part.abs() < math.inf).all(1)
                part = part.contiguous().view(torch.uint8) if codec.has_image else part
            columns.append(part)
        return torch.cat(columns, 1) if len(columns) > 1 else columns[0], unusable

    def actions(self, rows: Tensor) -> Any:
        """From rows in the environment's units. They are clipped to the bounds."""
        sizes = [math.prod(leaf.shape or ()) for leaf in self._action_leaves]
        values = []
        for leaf, part, (low, high) in zip(self._action_leaves, rows.split(sizes, 1), self._action_limits, strict=True):
            if isinstance(leaf, gym.Box):
                part = (part if leaf.low.dtype.kind == "f" else part.round()).clamp(low, high)
            else:
                part = part + low
            values.append(part.reshape(self._n, *(leaf.shape or ())).to(torch_type(np.dtype(leaf.dtype))))
        return assemble(self._spaces.action.space, iter(values))


def _limits(leaf: Leaf, device: torch.device) -> tuple[Tensor, Tensor]:
    """The lowest and the highest value of each component."""
    if isinstance(leaf, gym.Box):
        low, high = (bound.astype(np.promote_types(bound.dtype, np.float32)) for bound in (leaf.low, leaf.high))
    else:
        choices, low = choices_and_starts(leaf)
        high = low + choices - 1
    return torch.from_numpy(low.reshape(-1)).to(device), torch.from_numpy(high.reshape(-1)).to(device)


def batch_of_one(space: gym.Space[Any], action: Any) -> Any:
    if isinstance(space, gym.Dict):
        return {key: batch_of_one(part, action[key]) for key, part in space.items()}
    if isinstance(space, gym.Tuple):
        return tuple(map(batch_of_one, space, action))
    return torch.from_numpy(np.array(action, space.dtype).reshape(1, *(space.shape or ())))
