"""Between rows and what a user hands a policy: one raw observation or action, or a batch of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces as gym
from gymnasium.vector.utils import concatenate, create_empty_array

from rlexp.core.actions import ActionCodec
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.masks import MASK, forbidden_by
from rlexp.core.spaces import Path, assemble, choices_and_starts, leaves
from rlexp.envs.native_batch import on_host


class UnfitValueError(RequestError, ValueError):
    """An observation or action is not of the policy's space."""


def part_at(value: Any, path: Path, role: str = "observation") -> Any:
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise UnfitValueError(f"{'.'.join(map(str, path))!r} of the {role} is missing. Pass every part.") from None
    return value


def rows_of(observation: Any, action_mask: Any, spaces: Spaces, needs_mask: bool = True) -> tuple[np.ndarray, bool]:
    """The rows, not yet normalised, and whether they came as a batch."""
    codec = spaces.observation
    batch = _split(observation, spaces)
    rows = codec.rows(1 if batch is None else len(batch))
    try:
        for each, row in zip([observation] if batch is None else batch, rows, strict=True):
            codec.encode(each, row)
    except ValueError as error:
        raise UnfitValueError(f"The policy cannot take this: {error}. Pass one observation, or a batch.") from None
    for number, row in enumerate(rows):  # normalisation may clip an infinity, but nothing makes sense of a NaN
        if not codec.is_finite(row) and (codec.has_image or np.isnan(row).any()):
            which = "The observation" if batch is None else f"Observation {number} of the batch"
            raise UnfitValueError(f"{which} holds a value that is not a number. Replace it, or skip this step.")
    if codec.mask is None:
        if action_mask is not None:
            raise RequestError("This policy takes no action_mask. Train one with env.action_masks=true.")
        return rows, batch is not None
    mask = _mask_in(observation) if action_mask is None else action_mask
    if mask is None and needs_mask:
        raise RequestError(f'This policy keeps to a mask. Call it as policy(obs, action_mask=info["{MASK}"]).')
    try:
        if mask is not None:
            rows[:, codec.mask] = forbidden_by(mask, spaces.action.choices, rows=() if batch is None else (len(rows),))
    except ValueError as error:
        raise RequestError(f"The policy was given {error}.") from None
    return rows, batch is not None


def _mask_in(observation: Any) -> Any:
    if _is_a_list_of_dicts(observation) and all(MASK in each for each in observation):
        return [each[MASK] for each in observation]
    return observation.get(MASK) if isinstance(observation, Mapping) else None


def _is_a_list_of_dicts(observation: Any) -> bool:
    return isinstance(observation, list) and bool(observation) and all(isinstance(x, Mapping) for x in observation)


def _split(observation: Any, spaces: Spaces) -> list[Any] | None:
    """The observations of a batch. Every part of one has one more axis in front than its space has."""
    codec = spaces.observation
    if type(observation) is np.ndarray and observation.shape == codec.space.shape:
        return None
    if _is_a_list_of_dicts(observation):
        return list(observation)
    try:
        parts = [on_host(part_at(observation, field.path)) for field in codec.fields]
    except UnfitValueError:
        raise
    except ValueError:
        raise UnfitValueError("The observations have several shapes. Stack them in one array.") from None
    if not all(part.ndim and part.shape[1:] == f.space.shape for part, f in zip(parts, codec.fields, strict=True)):
        return None
    if len(sizes := {len(part) for part in parts}) > 1 or 0 in sizes:
        raise UnfitValueError(f"The batch's parts have {sorted(sizes)} rows. Give each the same number, above 0.")
    return [assemble(codec.space, iter(row)) for row in zip(*parts, strict=True)]


def actions_of(rows: np.ndarray, codec: ActionCodec, is_batch: bool) -> Any:
    """A batch is stacked as Gymnasium's vector environments take it."""
    if not is_batch:
        return codec.decode(rows[0])
    stacked: Any = create_empty_array(codec.space, len(rows))
    return concatenate(codec.space, list(map(codec.decode, rows)), stacked)


def action_rows_of(action: Any, codec: ActionCodec, count: int) -> np.ndarray:
    """In the environment's units. A single action goes with each of `count` observations."""
    columns = []
    for path, leaf in leaves(codec.space, "action"):
        values, size = on_host(part_at(action, path, "action")), int(np.prod(leaf.shape or ()))
        if values.dtype.kind not in "biuf" or values.size not in (size, count * size):
            raise UnfitValueError(
                f"The action is {values.dtype} of shape {values.shape}, and the space is {leaf}. "
                f"Pass one action, or one for each of the {count:,} observations."
            )
        values = np.broadcast_to(values.reshape(-1, size), (count, size))
        if not isinstance(leaf, gym.Box):
            choices, lowest = choices_and_starts(leaf)
            values = values - lowest
            if not ((values >= 0) & (values < choices) & (values % 1 == 0)).all():
                raise UnfitValueError(f"The action {action} is outside {leaf}. Pass a member of that space.")
        columns.append(values)
    return np.concatenate(columns, axis=1).astype(codec.dtype)
