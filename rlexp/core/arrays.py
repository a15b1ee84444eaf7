"""Storage that is NumPy on a CPU and PyTorch on a GPU, so that a buffer is written once for both."""

from types import ModuleType
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

Array = Any
"""A NumPy array or a tensor. Code that takes one uses only what the two have in common."""


def zeros(shape: tuple[int, ...], dtype: npt.DTypeLike, device: torch.device | None) -> Array:
    """NumPy storage if `device` is None, since small NumPy calls cost a fraction of PyTorch's."""
    if device is None:
        return np.zeros(shape, dtype)
    return torch.zeros(shape, dtype=torch.from_numpy(np.zeros(0, dtype)).dtype, device=device)


def namespace(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else torch


def write(target: Array, index: Any, values: np.ndarray) -> None:
    """`target[index] = values`, for host values and a slice or host index."""
    if isinstance(target, np.ndarray):
        target[index] = values
    else:
        target[index] = torch.from_numpy(np.array(values)).to(target.device, target.dtype, non_blocking=True)


def take(array: Array, index: Array) -> Array:
    """`array[index]` for an index of rows. NumPy's `take` is several times faster than its indexing."""
    return array.take(index, axis=0) if isinstance(array, np.ndarray) else array[index]


def to_float32(array: Array) -> Array:
    return array.astype(np.float32) if isinstance(array, np.ndarray) else array.float()


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()
