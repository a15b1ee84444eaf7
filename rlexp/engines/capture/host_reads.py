"""Refusing a function that looks at a tensor's value, since a replay would repeat what it saw once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlexp.engines.program import CaptureError

_READS: set[Any] = {
    *(Tensor.item, Tensor.tolist, Tensor.numpy, Tensor.__array__),
    *(Tensor.__bool__, Tensor.__float__, Tensor.__int__, Tensor.__index__),
}


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's own reads the indices in order to check them."""
    if num_classes < 0:
        raise CaptureError("one_hot without num_classes depends on a tensor's value")
    return (tensor.unsqueeze(-1) == torch.arange(num_classes, device=tensor.device)).long()


class _Guard(TorchFunctionMode):
    def __init__(self, is_constant: Callable[[Tensor], bool]) -> None:
        super().__init__()
        self._is_constant = is_constant

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _READS and not self._is_constant(args[0]):
            raise CaptureError(f"it reads a tensor's value on the host ({func.__name__})")
        if func is torch.nn.functional.one_hot:
            return _one_hot(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


@contextmanager
def forbidding_host_reads(is_constant: Callable[[Tensor], bool] = lambda tensor: False) -> Iterator[None]:
    # torch.distributions checks its arguments by reading them, unless told not to.
    distribution = torch.distributions.Distribution
    validating = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        with _Guard(is_constant):
            yield
    finally:
        distribution.set_default_validate_args(validating)
