"""Operations in terms of simpler ones, in plain PyTorch.

PyTorch has such definitions of most operations, and the tracer uses them. These stand in where its own is missing or
slow, or takes half a second to import SymPy for a network that rlexp itself builds.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

_Definition = TypeVar("_Definition", bound=Callable[..., Any])
DEFINITIONS: dict[str, Callable[..., Any]] = {}


def _defines(function: _Definition) -> _Definition:
    DEFINITIONS[function.__name__] = function
    return function


@_defines
def tanh_backward(gradient: Tensor, y: Tensor) -> Tensor:
    return gradient * (1 - y * y)


@_defines
def sigmoid_backward(gradient: Tensor, y: Tensor) -> Tensor:
    return gradient * (y * (1 - y))


@_defines
def _log_softmax_backward_data(gradient: Tensor, log_p: Tensor, dim: int, input_dtype: Any) -> Tensor:
    return gradient - log_p.exp() * gradient.sum(dim, keepdim=True)


def _mish_parts(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """eˣ, 1/(n + 2) and tanh(softplus(x)) = n/(n + 2), where n = e²ˣ + 2eˣ. So one exponential serves for three."""
    power = x.clamp(max=20).exp()
    n = power * (power + 2)
    inverse = 1 / (n + 2)
    return power, inverse, n * inverse


@_defines
def mish(x: Tensor) -> Tensor:
    return x * _mish_parts(x)[2]


@_defines
def mish_backward(gradient: Tensor, x: Tensor) -> Tensor:
    power, inverse, gate = _mish_parts(x)
    return gradient * (gate + torch.where(x > 20, 0 * x, 4 * x * (power * inverse) * ((power + 1) * inverse)))


@_defines
def _weight_norm_interface_backward(
    gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, ...]:
    along = (gradient * v).sum([axis for axis in range(v.ndim) if axis != dim], keepdim=True) / norms
    return g / norms * (gradient - v * along / norms), along


def _outside(gradient: Tensor, x: Tensor, limit: float) -> Tensor:
    return torch.where(x.abs() <= limit, 0, gradient)


def _in_order(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    """The k-th smallest, and where it is."""
    return tuple(part.select(dim, k - 1).unsqueeze(dim) if keepdim else part.select(dim, k - 1) for part in x.sort(dim))


@_defines
def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | tuple[Tensor, ...]:
    if dim is None or not x.ndim:
        found = median(x.flatten(), 0)
        return found[0] if dim is None else found
    middle, last = _in_order(x, (x.shape[dim] + 1) // 2, dim, keepdim), x.max(dim, keepdim)
    return tuple(torch.where(last.values.isnan(), *pair) for pair in zip(last, middle, strict=True))


@_defines
def searchsorted(edges: Tensor, x: Tensor, out_int32: bool = False, right: bool = False, **others: Any) -> Tensor:
    """A count of the edges before each value, for which their order does not matter."""
    edges, x = edges if edges.ndim == 1 else edges.unsqueeze(-2), torch.as_tensor(x).unsqueeze(-1)
    later = edges > x if right or others.get("side") == "right" else edges >= x
    return (~later).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


@_defines
def roll(x: Tensor, shifts: list[int], dims: list[int] | None = None) -> Tensor:
    if not dims or not x.ndim:
        return roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = torch.cat(x.tensor_split([-shift % x.shape[dim]], dim)[::-1], dim)
    return x


DEFINITIONS |= {
    "hardshrink_backward": _outside,
    "softshrink_backward": _outside,
    "kthvalue": lambda x, *where: _in_order(x, *where) if x.ndim else _in_order(x.flatten(), 1),
    "take": lambda x, index: torch.ops.aten.index(x.flatten(), [index]),
    "put": lambda x, i, new, add=False: x.flatten().index_put((i.flatten(),), new.flatten(), add).view(x.shape),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "exp2": lambda x: 2.0**x,
    "fmax": lambda a, b: torch.where(b.isnan() | (a > b), a, b),
    "fmin": lambda a, b: torch.where(b.isnan() | (a < b), a, b),
}
