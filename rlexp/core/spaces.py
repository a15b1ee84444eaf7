"""Gymnasium spaces as trees of leaves, and as data that can be stored."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import RequestError
from rlexp.core.tree import Tree

Path = tuple[str | int, ...]
Leaf = gym.Box | gym.Discrete | gym.MultiDiscrete | gym.MultiBinary


def leaves(space: gym.Space[Any], role: str, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    """The plain spaces inside `space`. Dict keys are sorted, so their order never changes a result."""
    if isinstance(space, gym.Dict):
        for key in sorted(space.spaces):
            yield from leaves(space[key], role, (*path, key))
    elif isinstance(space, gym.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, role, (*path, index))
    elif isinstance(space, Leaf):
        yield path, space
    else:
        where = f" (at {'.'.join(map(str, path))})" if path else ""
        raise RequestError(
            f"{type(space).__name__} {role} spaces are not supported{where}. Add a wrapper in env.wrappers "
            "that turns it into Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those."
        )


def assemble(space: gym.Space[Any], values: Iterator[Any]) -> Any:
    """Nest `values`, given in the order of `leaves`, as a member of `space`."""
    if isinstance(space, gym.Dict):
        return {key: assemble(space[key], values) for key in sorted(space.spaces)}
    if isinstance(space, gym.Tuple):
        return tuple(assemble(part, values) for part in space.spaces)
    return next(values)


def choices_and_starts(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """For each component of a discrete space, how many values it has and which is the lowest."""
    if isinstance(leaf, gym.Discrete):
        return np.array([leaf.n], np.int64), np.array([leaf.start], np.int64)
    if isinstance(leaf, gym.MultiDiscrete):
        return leaf.nvec.reshape(-1).astype(np.int64), leaf.start.reshape(-1).astype(np.int64)
    size = int(np.prod(leaf.shape))
    return np.full(size, 2, np.int64), np.zeros(size, np.int64)


def describe_space(space: Any) -> Tree:
    if isinstance(space, gym.Dict):
        return {"type": "Dict", "spaces": {key: describe_space(space[key]) for key in sorted(space.spaces)}}
    if isinstance(space, gym.Tuple):
        return {"type": "Tuple", "spaces": [describe_space(part) for part in space.spaces]}
    if isinstance(space, gym.Box):
        return {"type": "Box", "low": space.low, "high": space.high}
    if isinstance(space, gym.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, gym.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec, "start": space.start}
    return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}


def build_space(description: Tree) -> gym.Space[Any]:
    match description:
        case {"type": "Dict", "spaces": parts}:
            return gym.Dict({key: build_space(part) for key, part in parts.items()})
        case {"type": "Tuple", "spaces": parts}:
            return gym.Tuple([build_space(part) for part in parts])
        case {"type": "Box", "low": low, "high": high}:
            return gym.Box(low, high, low.shape, low.dtype)
        case {"type": "Discrete", "n": n, "start": start}:
            return gym.Discrete(n, start=start)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start}:
            return gym.MultiDiscrete(nvec, nvec.dtype, start=start)
        case {"type": "MultiBinary", "n": n}:
            return gym.MultiBinary(n)
    raise ValueError(f"unknown space {description.get('type')!r}")
