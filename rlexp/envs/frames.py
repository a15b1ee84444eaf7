"""Observations that hold the last few steps."""

from collections import deque
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import BadEnvValueError
from rlexp.core.observations import ImageLayout, fits_shape, is_image
from rlexp.core.spaces import Leaf, Path, assemble, leaves


class FrameStack(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each part of the observation gains a first axis of `count` frames, oldest first.

    Images are joined along their channels instead, which come first: four of (84, 84, 1) give (4, 84, 84).
    An episode begins with its first frame repeated.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], count: int) -> None:
        super().__init__(env)
        self._inner, self._count = env.observation_space, count
        self._leaves = list(leaves(self._inner, "observation"))
        self._layouts = [ImageLayout.of(leaf) if is_image(leaf) else None for _, leaf in self._leaves]
        stacked = (self._stacked(leaf, layout) for (_, leaf), layout in zip(self._leaves, self._layouts, strict=True))
        self.observation_space = _as_space(assemble(self._inner, stacked))
        self._frames: list[deque[np.ndarray]] = [deque(maxlen=count) for _ in self._leaves]

    def _stacked(self, leaf: Leaf, layout: ImageLayout | None) -> Leaf:
        def repeated(values: Any) -> np.ndarray:
            return np.stack([values] * self._count)

        if layout is not None:
            return gym.Box(0, 255, (self._count * layout.channels, layout.height, layout.width), np.uint8)
        if isinstance(leaf, gym.Box):
            return gym.Box(repeated(leaf.low), repeated(leaf.high), dtype=leaf.low.dtype.type)
        if isinstance(leaf, gym.MultiBinary):
            return gym.MultiBinary([self._count, *leaf.shape])
        return gym.MultiDiscrete(
            repeated(leaf.n if isinstance(leaf, gym.Discrete) else leaf.nvec), start=repeated(leaf.start)
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._add(observation, self._count), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._add(observation, 1), reward, terminated, truncated, info

    def _add(self, observation: Any, times: int) -> Any:
        parts = []
        for (path, leaf), layout, frames in zip(self._leaves, self._layouts, self._frames, strict=True):
            frame = _copy_of_part(observation, path, leaf)
            frames.extend([frame if layout is None else layout.channels_first(frame[None])[0]] * times)
            parts.append(np.stack(frames) if layout is None else np.concatenate(frames))
        return assemble(self._inner, iter(parts))


def _copy_of_part(observation: Any, path: Path, leaf: Leaf) -> np.ndarray:
    """A copy, since an environment may write into the same array at each step."""
    with suppress(KeyError, IndexError, TypeError, ValueError):
        frame = np.array(reduce(getitem, path, observation))
        if fits_shape(frame, leaf):
            real = frame.dtype.kind == "f" and np.dtype(leaf.dtype).kind == "f"
            return frame.astype(leaf.dtype if real else frame.dtype, copy=False).reshape(leaf.shape or ())
    where = f"{'.'.join(map(str, path))!r} of the observation" if path else "the observation"
    raise BadEnvValueError(f"{where} is missing or does not have the shape of {leaf}")


def _as_space(tree: Any) -> gym.Space[Any]:
    if isinstance(tree, dict):
        return gym.Dict({key: _as_space(part) for key, part in tree.items()})
    return gym.Tuple([_as_space(part) for part in tree]) if isinstance(tree, tuple) else tree
