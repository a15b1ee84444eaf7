"""Observations that hold the last few steps."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import BadEnvValueError, RequestError
from rlexp.core.observations import ImageLayout, fits_shape, is_image
from rlexp.core.spaces import Leaf, Path, assemble, leaves

FrameStyle = Literal["repeat", "sb3"]


class FrameStack(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each part of the observation gains a first axis of `count` frames, oldest first.

    Images are joined along their channels instead, which come first: four of (84, 84, 1) give (4, 84, 84).
    An episode begins with its first frame repeated.

    The style `sb3` is that of Stable-Baselines3's `VecFrameStack`: an episode begins with zeros before its first
    frame, and what is not an image is joined along its last axis.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], count: int, style: FrameStyle = "repeat") -> None:
        super().__init__(env)
        self._inner, self._count, self._like_sb3 = env.observation_space, count, style == "sb3"
        self._leaves = list(leaves(self._inner, "observation"))
        if self._like_sb3 and not all(isinstance(leaf, gym.Box) and leaf.shape for _, leaf in self._leaves):
            raise RequestError(
                f"env.frame_style=sb3 stacks only Box observations, unlike {self._inner}. Use env.frame_style=repeat."
            )
        self._layouts = [ImageLayout.of(leaf) if self._joins_channels(leaf) else None for _, leaf in self._leaves]
        self._join: Callable[[Any], np.ndarray] = partial(np.concatenate, axis=-1) if self._like_sb3 else np.stack
        stacked = (self._stacked(leaf, layout) for (_, leaf), layout in zip(self._leaves, self._layouts, strict=True))
        self.observation_space = _as_space(assemble(self._inner, stacked))
        self._frames: list[deque[np.ndarray]] = [deque(maxlen=count) for _ in self._leaves]

    def _joins_channels(self, leaf: Leaf) -> bool:
        return is_image(leaf) and not (self._like_sb3 and len(leaf.shape or ()) != 3)

    def _stacked(self, leaf: Leaf, layout: ImageLayout | None) -> Leaf:
        def repeated(values: Any) -> np.ndarray:
            # Its bounds are not in the order of its values, but it refuses a model whose bounds differ from its own.
            return np.repeat(values, self._count, axis=-1) if self._like_sb3 else np.stack([values] * self._count)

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
        return self._add(observation, first=True), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._add(observation, first=False), reward, terminated, truncated, info

    def _add(self, observation: Any, first: bool) -> Any:
        parts = []
        for (path, leaf), layout, frames in zip(self._leaves, self._layouts, self._frames, strict=True):
            frame = _copy_of_part(observation, path, leaf)
            frame = frame if layout is None else layout.channels_first(frame[None])[0]
            if first:
                frames.extend([np.zeros_like(frame) if self._like_sb3 else frame] * self._count)
            frames.append(frame)
            parts.append(self._join(frames) if layout is None else np.concatenate(frames))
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
