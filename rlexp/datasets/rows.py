"""Whole arrays of observations and actions from a file, checked and encoded as rows."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.actions import ActionCodec
from rlexp.core.env_spaces import Spaces
from rlexp.core.masks import as_flags
from rlexp.core.observations import ObservationCodec
from rlexp.core.spaces import Leaf, Path, choices_and_starts, leaves

OTHER_ENV = "Name the environment that it was recorded in, with the same wrappers."
_SLACK = 1e-4  # of an action's range, for rounding


class UnfitDataError(Exception):
    """The text completes "Cannot use dataset=…:", and ends with a remedy."""


def numbers(values: Any, name: str, shape: tuple[int, ...], count: int) -> np.ndarray:
    """(count, size), all finite in float32. Axes of length 1 may be missing or extra."""
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise UnfitDataError(f"its {name} are {values.dtype}, not numbers. Save them as numbers.")
    if values.shape[:1] != (count,):
        found = len(values) if values.ndim else 0
        raise UnfitDataError(f"it has {found:,} {name} where {count:,} are needed. Save one for each step.")
    if [n for n in values.shape[1:] if n != 1] != [n for n in shape if n != 1]:
        raise UnfitDataError(f"its {name} have shape {values.shape[1:]}, and {shape} is needed. {OTHER_ENV}")
    values = values.reshape(count, math.prod(shape))
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            values = values.astype(np.float32, copy=False)
        _require(np.isfinite(values), f"its {name} hold NaN or infinity", "Mend or remove that episode.")
    return values


def _require(fine: np.ndarray, fault: str, remedy: str) -> None:
    if not fine.all():
        raise UnfitDataError(f"{fault}, first in row {np.flatnonzero(~fine.all(1))[0]:,}. {remedy}")


def flags(values: Any, name: str, count: int) -> np.ndarray:
    values = numbers(values, name, (), count)
    _require((values == 0) | (values == 1), f"its {name} are not all 0 or 1", "Save them as flags.")
    return values[:, 0].astype(np.float32)


def _leaf(tree: Any, path: Path, leaf: Leaf, role: str, count: int) -> np.ndarray:
    """Discrete values come back as indices from 0."""
    name = "/".join(map(str, (role, *path)))
    for key in path:
        if not isinstance(tree, dict | tuple) or key not in (tree if isinstance(tree, dict) else range(len(tree))):
            raise UnfitDataError(f"it has no {name}. {OTHER_ENV}")
        tree = tree[key]  # type: ignore[index]
    if isinstance(tree, dict | tuple):
        raise UnfitDataError(f"its {name} have several parts, unlike {leaf}. {OTHER_ENV}")
    values = numbers(tree, name, leaf.shape or (), count)
    if isinstance(leaf, gym.Box):
        return values
    choices, lowest = choices_and_starts(leaf)
    values = values - lowest
    _require((values >= 0) & (values < choices) & (values % 1 == 0), f"its {name} lie outside {leaf}", OTHER_ENV)
    return values.astype(np.int64)


def observation_rows(tree: Any, codec: ObservationCodec, count: int, role: str = "observations") -> np.ndarray:
    rows = codec.rows(count)
    for field in codec.fields:
        values = _leaf(tree, field.path, field.space, role, count)
        if field.kind == "image" and values.dtype != np.uint8:
            raise UnfitDataError(f"its {role} are {values.dtype}, unlike {field.space}. Save images as uint8.")
        as_bytes = codec.has_image and field.kind != "image"
        rows[:, field.columns] = np.ascontiguousarray(values, np.float32).view(np.uint8) if as_bytes else values
    return rows


def action_rows(tree: Any, codec: ActionCodec, count: int) -> np.ndarray:
    parts = [_leaf(tree, path, leaf, "actions", count) for path, leaf in leaves(codec.space, "action")]
    rows = np.concatenate(parts, axis=1, dtype=codec.dtype)
    if codec.continuous:
        slack = _SLACK * np.minimum(codec.high - codec.low, 1e3)
        inside = (rows >= codec.low - slack) & (rows <= codec.high + slack)
        _require(inside, f"its actions lie outside {codec.space}", "Clip them, or name the environment they are for.")
    return rows


def write_masks(masks: Any, obs: np.ndarray, actions: np.ndarray, spaces: Spaces) -> None:
    """Into the rows `obs` that the `actions` were taken at, if the run has masks."""
    if (columns := spaces.observation.mask) is None or masks is None:
        return
    try:
        allowed = as_flags(masks, spaces.action.choices, (len(actions),))
    except ValueError as error:
        raise UnfitDataError(f"it has {error}. Save one mask for each step.") from None
    taken = np.take_along_axis(allowed, actions + np.cumsum([0, *spaces.action.choices[:-1]]), axis=1)
    _require(taken, "it has an action that its mask forbids", "Save the mask that the action was chosen under.")
    obs[:, columns] = ~allowed
