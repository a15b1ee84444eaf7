"""Action masks. An environment says what is allowed, and a row holds what is forbidden, so a blank row allows all."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces as gym

MASK = "action_mask"
"""The key in an observation or an info."""
MASK_METHOD = "action_masks"
EMPTY = "an action mask that allows no action, though the episode has not terminated"
UNUSED = (
    "The environment offers action masks, which this run ignores. Set env.action_masks=true to keep to the allowed "
    "actions."
)
NOT_OFFERED = (
    f'the environment has no {MASK_METHOD}() method, and no "{MASK}" in its observation or its info, which '
    "env.action_masks=true needs after every reset and step (leave that key out if it has no masks, and see that no "
    "wrapper flattens or nests the observation that holds one)"
)


def has_mask(space: gym.Space[Any]) -> bool:
    return isinstance(space, gym.Dict) and MASK in space.spaces


def without_mask(space: gym.Space[Any]) -> gym.Space[Any]:
    """The mask is no feature. Where it is all that there is to see, it stays."""
    if not (isinstance(space, gym.Dict) and has_mask(space) and len(space.spaces) > 1):
        return space
    return gym.Dict({key: part for key, part in space.items() if key != MASK})


def as_flags(mask: Any, choices: Sequence[int], rows: tuple[int, ...] = ()) -> np.ndarray:
    """(*rows, Σ choices), true where allowed. Raises `ValueError`, whose text completes "the environment gave"."""
    if isinstance(mask, tuple | list) and not rows and len(mask) == len(choices) and all(np.ndim(x) == 1 for x in mask):
        fits = [len(part) for part in mask] == list(choices)
        mask = np.concatenate(mask) if fits else np.zeros((len(mask), 0))  # as Gymnasium's `sample` takes it
    try:
        values = np.asarray(mask)
    except ValueError:
        values = np.zeros(0)
    shape = values.shape[len(rows) :]
    lengths = [n for n in shape if n != 1]
    one_row_each = len(set(choices)) == 1 and lengths == [len(choices), choices[0]]
    if values.shape[: len(rows)] != rows or np.prod(shape) != sum(choices) or not (len(lengths) < 2 or one_row_each):
        raise ValueError(
            f"an action mask of shape {values.shape}, where {(*rows, sum(choices))} is needed: a flag for each choice"
        )
    if values.dtype != bool and not (values.dtype.kind in "iuf" and (values == (values != 0)).all()):
        raise ValueError("an action mask with values other than 0 and 1, where 1 or True means allowed")
    return values.astype(bool).reshape(*rows, -1)


def forbidden_by(mask: Any, choices: Sequence[int], terminated: Any = False, rows: tuple[int, ...] = ()) -> np.ndarray:
    """Nothing is chosen in a terminal state, so an empty mask there counts as a full one."""
    if type(mask) is np.ndarray and mask.shape == (choices[0],) == (sum(choices),) and not rows:
        values = set(mask.tolist())  # for one short mask, several times faster than NumPy's checks
        if values <= {0, 1} and 1 in values:
            return np.logical_not(mask)
    allowed = as_flags(mask, choices, rows)
    has_some = np.logical_or.reduceat(allowed, [0, *accumulate(choices[:-1])], axis=-1)
    if has_some.all():
        return ~allowed
    empty = ~np.asarray(has_some.all(-1))
    if (wrong := empty & ~np.asarray(terminated, bool)).any():
        raise ValueError(EMPTY + (f" (in row {wrong.argmax()})" if rows else ""))
    return ~(allowed | np.expand_dims(empty, -1))
