"""Looking at a tensor's value from Python, which a replay cannot repeat."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlexp.engines.guards.dispatch import tensors_in

_READS: set[Any] = {
    *(Tensor.item, Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.__reduce_ex__),
    *(Tensor.__bool__, Tensor.__float__, Tensor.__int__, Tensor.__index__, Tensor.__complex__),
    *(Tensor.apply_, Tensor.map_, Tensor.map2_),
}
_BUILDERS: dict[Any, int] = {torch.tensor: 0, torch.as_tensor: 0, torch.asarray: 0, Tensor.new_tensor: 1, Tensor.new: 1}
"""They read tensors in a list one by one, unseen by any mode. The number is the list's place among the arguments."""


def _one_hot(tensor: Tensor, num_classes: int) -> Tensor:
    """PyTorch's own reads the indices in order to check them."""
    return tensor.new_zeros((*tensor.shape, num_classes)).scatter(-1, tensor.unsqueeze(-1), 1)


def _stacked(data: Any, like: Tensor) -> Tensor:
    if isinstance(data, Tensor):
        return data.detach().reshape(()).to(like.device, like.dtype)
    if not tensors_in(data):
        return torch.tensor(data, dtype=like.dtype, device=like.device)
    return torch.stack([_stacked(item, like) for item in data])


class _Mode(TorchFunctionMode):
    def __init__(self, on_read: Callable[[Tensor, str], None]) -> None:
        super().__init__()
        self._on_read = on_read

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _READS:
            for tensor in tensors_in(args):
                self._on_read(tensor, func.__name__)
        elif func is torch.nn.functional.one_hot and (count := (*args, kwargs.get("num_classes", -1))[1]) > 0:
            return _one_hot((*args, kwargs.get("input"))[0], count)
        result = func(*args, **kwargs)
        data = (*args, kwargs.get("data", kwargs.get("obj")))[_BUILDERS[func]] if func in _BUILDERS else None
        if isinstance(data, list | tuple) and tensors_in(data):
            return _stacked(data, result).reshape(result.shape).requires_grad_(result.requires_grad)
        return result


@contextmanager
def without_needless_reads(on_read: Callable[[Tensor, str], None] = lambda tensor, how: None) -> Iterator[None]:
    """Replace the reads that PyTorch makes only to check or to copy, and tell `on_read` of the others."""
    distribution = torch.distributions.Distribution
    validating = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        with _Mode(on_read):
            yield
    finally:
        distribution.set_default_validate_args(validating)
