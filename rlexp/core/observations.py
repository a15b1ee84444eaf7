"""Any observation as one row of one array, so that buffers and learners never see its structure."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import RequestError
from rlexp.core.spaces import Leaf, Path, choices_and_starts, leaves

_SMALLEST_UNUSUAL_IMAGE = 32  # a smaller table of bytes is more likely a board, or a stack of vectors


@dataclass(frozen=True, eq=False)
class Field:
    """Where one leaf of the space lies in the row."""

    path: Path
    space: Leaf
    kind: Literal["vector", "discrete", "image"]
    columns: slice
    lowest: np.ndarray | None  # subtracted from a discrete value, so that indices start at 0

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


def is_image(leaf: Leaf) -> bool:
    """Bytes from 0 to 255 on three axes; or, if large enough, on two (grey) or four (a stack of frames)."""
    if not (
        isinstance(leaf, gym.Box) and leaf.dtype == np.uint8 and (leaf.low == 0).all() and (leaf.high == 255).all()
    ):
        return False
    return len(leaf.shape) == 3 or (
        len(leaf.shape) in (2, 4) and sorted(leaf.shape[-3:])[-2] >= _SMALLEST_UNUSUAL_IMAGE
    )


@dataclass(frozen=True)
class ImageLayout:
    """Of an image's last three axes, the first is the channels if it is the shortest, and otherwise the last is."""

    channels: int  # of all frames together
    height: int
    width: int
    channels_last: bool

    @classmethod
    def of(cls, leaf: Leaf) -> Self:
        frames, *frame = (1, 1, *(leaf.shape or ()))[-4:]
        if frame[0] == min(frame):
            return cls(frames * frame[0], frame[1], frame[2], channels_last=False)
        return cls(frames * frame[2], frame[0], frame[1], channels_last=True)

    def channels_first(self, images: Any) -> Any:
        """(B, channels, height, width), from an array or tensor of B images in the space's shape."""
        if self.channels_last:
            order = (*range(images.ndim - 3), images.ndim - 1, images.ndim - 3, images.ndim - 2)
            images = images.transpose(order) if isinstance(images, np.ndarray) else images.permute(order)
        return images if images.ndim == 4 else images.reshape(-1, self.channels, self.height, self.width)


def fits_shape(value: np.ndarray, leaf: Leaf) -> bool:
    """Flat values and spare axes of length 1 can mean only one thing. Swapped axes would be silently scrambled."""
    shape = leaf.shape or ()
    if value.shape == shape:
        return True
    lengths = value.squeeze().shape
    return value.size == math.prod(shape) and (len(lengths) < 2 or lengths == tuple(n for n in shape if n != 1))


def _kind(leaf: Leaf) -> Literal["vector", "discrete", "image"]:
    if isinstance(leaf, gym.Discrete | gym.MultiDiscrete):
        return "discrete"
    return "image" if is_image(leaf) else "vector"


class ObservationCodec:
    """Rows are float32, or int64 if every leaf is discrete.

    If any leaf is an image, rows are bytes: pixels stay uint8, and other leaves take four bytes a value.
    After the fields come the columns of the `mask`, if there is one: 1 for each choice of action that is forbidden.
    """

    def __init__(self, space: gym.Space[Any], mask_width: int = 0) -> None:
        self.space = space
        parts = [(path, leaf, _kind(leaf)) for path, leaf in leaves(space, "observation")]
        if not sum(math.prod(leaf.shape or ()) for _, leaf, _ in parts):
            raise RequestError(f"The observation space {space} is empty. For a task with one state, use Discrete(1).")
        kinds = {kind for _, _, kind in parts}
        self.has_image = "image" in kinds
        self.dtype = np.dtype(np.uint8 if self.has_image else np.float32 if "vector" in kinds else np.int64)
        self.fields: list[Field] = []
        self.width = 0
        for path, leaf, kind in parts:
            size = math.prod(leaf.shape or ()) * (4 if self.has_image and kind != "image" else 1)
            lowest = choices_and_starts(leaf)[1] if kind == "discrete" else None
            self.fields.append(Field(path, leaf, kind, slice(self.width, self.width + size), lowest))
            self.width += size
        self.mask = slice(self.width, self.width + mask_width) if mask_width else None
        self.seen_width, self.width = self.width, self.width + mask_width
        self._plain_values = range(space.start, space.start + space.n) if isinstance(space, gym.Discrete) else range(0)
        self._plain_shape = space.shape if isinstance(space, gym.Box) and len(space.shape) == 1 else None

    def rows(self, count: int) -> np.ndarray:
        return np.zeros((count, self.width), self.dtype)

    def forbidden(self, rows: Any) -> Any:
        return None if self.mask is None else rows[..., self.mask] != 0

    def encode(self, observation: Any, row: np.ndarray) -> None:
        """Copy `observation` into `row`, all but the mask. Raises `ValueError` if it does not fit the space."""
        if type(observation) is np.ndarray and observation.shape == self._plain_shape:
            row[: self.seen_width] = observation
            return
        if (
            isinstance(observation, int | np.integer)
            and self._plain_values.start <= observation < self._plain_values.stop
        ):
            row[0] = observation - self._plain_values.start
            return
        for field in self.fields:
            row[field.columns] = self._flatten(field, observation)

    def _flatten(self, field: Field, observation: Any) -> np.ndarray:
        where = f"{field.name!r} of the observation" if field.path else "the observation"
        try:
            for key in field.path:
                observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"{where} is missing") from None
        value = np.asarray(observation)
        if value.dtype.kind not in "biuf" or not fits_shape(value, field.space):
            raise ValueError(f"{where} is {value.dtype} of shape {value.shape}, outside {field.space}")
        value = value.reshape(-1)
        if field.kind == "image" and value.dtype != np.uint8 and not (value == value.clip(0, 255).round()).all():
            raise ValueError(f"{where} has pixels that are not whole numbers from 0 to 255, outside {field.space}")
        if field.lowest is not None:
            value = value - field.lowest
            inside = ((value >= 0) & (value < choices_and_starts(field.space)[0])).all()
            if not inside or (value.dtype.kind == "f" and (value % 1).any()):
                raise ValueError(f"{where} is {observation}, outside {field.space}")
        if self.has_image and field.kind != "image":
            return value.astype(np.float32).view(np.uint8)
        return value

    def is_finite(self, row: np.ndarray) -> bool:
        if self.width <= 32 and not self.has_image:  # faster than NumPy, and the sum is too wide to overflow
            return math.isfinite(sum(row.tolist()))
        if not self.has_image:
            return np.count_nonzero(np.isfinite(row)) == self.width
        vectors = (row[field.columns].copy() for field in self.fields if field.kind == "vector")
        return all(np.isfinite(vector.view(np.float32)).all() for vector in vectors)
