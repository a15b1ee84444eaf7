"""Storage that is NumPy on a CPU and PyTorch on a GPU, so that a buffer is written once for both."""

from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from rlexp.core.device_queue import DEVICE_QUEUE, torch_type

Array = Any
"""A NumPy array or a tensor. Code that takes one uses only what the two have in common."""


def zeros(shape: tuple[int, ...], dtype: npt.DTypeLike, device: torch.device | None) -> Array:
    """NumPy storage if `device` is None, since small NumPy calls cost a fraction of PyTorch's."""
    if device is None:
        return np.zeros(shape, dtype)
    return torch.zeros(shape, dtype=torch_type(np.dtype(dtype)), device=device)


def storage_device(device: torch.device) -> torch.device | None:
    return None if device.type == "cpu" else device


def as_tensor(array: Array) -> torch.Tensor:
    """On the same memory."""
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array


def host_type(array: Array) -> np.dtype[Any]:
    return np.dtype(str(array.dtype).removeprefix("torch."))


def namespace(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else torch


def write(target: Array, index: Any, values: np.ndarray) -> None:
    """`target[index] = values`, for host values and a slice or host index."""
    if isinstance(target, np.ndarray):
        target[index] = values
    else:
        DEVICE_QUEUE.flush()
        target[index] = torch.from_numpy(np.array(values)).to(target.device, target.dtype, non_blocking=True)


def write_later(target: Array, index: slice | list[int], values: Array) -> None:
    """As `write`, but on a GPU it waits its turn: host values go with the next upload, and a tensor is read then.

    `take` and `to_host` see the result.
    """
    if isinstance(target, np.ndarray):
        target[index] = values if isinstance(values, np.ndarray) or not torch.is_tensor(values) else to_host(values)
    elif torch.is_tensor(values):
        DEVICE_QUEUE.add(target.device, partial(_assign, target, index, values))
    elif isinstance(index, slice):
        DEVICE_QUEUE.add(target.device, partial(_assign, target, index), np.asarray(values))
    else:
        DEVICE_QUEUE.add(target.device, partial(_assign, target), np.array(index, np.int64), np.asarray(values))


def _assign(target: torch.Tensor, index: Any, values: torch.Tensor) -> None:
    target[index] = values.to(target.dtype)


def take(array: Array, index: Array) -> Array:
    """`array[index]` for an index of rows. NumPy's `take` is several times faster than its indexing."""
    if isinstance(array, np.ndarray):
        return array.take(index, axis=0)
    DEVICE_QUEUE.flush()
    return array[index]


def to_float32(array: Array) -> Array:
    return array.astype(np.float32) if isinstance(array, np.ndarray) else array.float()


def to_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    DEVICE_QUEUE.flush()
    return array.detach().cpu().numpy()
