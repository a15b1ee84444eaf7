"""FlashSAC's networks: residual blocks with batch normalisation, whose weights keep a fixed norm."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import locate
from rlexp.nets.actors import SquashedGaussianActor
from rlexp.nets.architecture import ACTIVATIONS, Architecture, Body, Role, initialise_orthogonally
from rlexp.nets.critics import Critics
from rlexp.nets.distributions import Gaussian
from rlexp.nets.history import Observations

_EXPANSION = 4
_MOMENTUM = 0.01


class Block(nn.Sequential):
    def __init__(self, width: int, activation: Callable[[], nn.Module]) -> None:
        inner = _EXPANSION * width
        super().__init__(
            *(nn.Linear(width, inner, bias=False), nn.BatchNorm1d(inner, momentum=_MOMENTUM), activation()),
            *(nn.Linear(inner, width, bias=False), nn.BatchNorm1d(width, momentum=_MOMENTUM), activation()),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _Residual(Architecture):
    """Each entry of `net_arch` is a block."""

    def body(self, inputs: int, role: Role, linear: Any = None) -> Body:
        widths = self.widths(role)
        if len(set(widths)) != 1:
            raise RequestError(
                f"Each entry of algo.net_arch is a residual block here, and all have one width, unlike {widths}. "
                "Write it as [256,256]."
            )
        if self.layer_norm or self.batch_norm or self.dropout_rate:
            raise RequestError("Residual blocks normalise themselves. Leave algo.layer_norm and its kin off.")
        width, activation = widths[0], ACTIVATIONS.get(self.activation) or locate(self.activation)
        first = nn.BatchNorm1d(inputs, momentum=_MOMENTUM), nn.Linear(inputs, width, bias=False)
        body = Body(*first, *(Block(width, activation) for _ in widths), nn.RMSNorm(width, eps=1e-6))
        body.width = width
        return body


class ResidualActor(SquashedGaussianActor):
    def __init__(self, spaces: Spaces, architecture: Architecture, /) -> None:
        super().__init__(spaces, _Residual(**asdict(architecture)))
        _initialise(self)

    def _gaussian(self, obs: Observations) -> Gaussian:
        hidden = self._hidden(obs)
        return Gaussian(self.mean(hidden), -10.0 + 6.0 * (1 + self.log_std(hidden).tanh()))


class ResidualCritics(Critics):
    def __init__(self, spaces: Spaces, architecture: Architecture, count: int, **outputs: Any) -> None:
        super().__init__(spaces, _Residual(**asdict(architecture)), count, **outputs)
        _initialise(self)


def _own_layers(network: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """The encoder is left alone: it may be the user's, with weights that are trained already."""
    return ((name, layer) for name, layer in network.named_modules() if not name.startswith("encoder"))


def _initialise(network: nn.Module) -> None:
    for _, layer in _own_layers(network):
        if isinstance(layer, nn.Linear):
            initialise_orthogonally(layer, 1.0)
    with torch.no_grad():
        network.load_state_dict(with_fixed_norms(network, dict(network.named_parameters())), strict=False)


def with_fixed_norms(network: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each unit's incoming weights get the norm 1. A normalisation's scale and shift together get √width."""
    weights = dict(weights)
    for name, layer in _own_layers(network):
        if isinstance(layer, nn.Linear):
            rows = weights[f"{name}.weight"]
            weights[f"{name}.weight"] = rows * (rows.square().sum(1, keepdim=True) + 1e-16).rsqrt()
        elif isinstance(layer, nn.BatchNorm1d | nn.RMSNorm):
            own = [key for key in (f"{name}.weight", f"{name}.bias") if key in weights]
            square = torch.cat([weights[key] for key in own]).square().sum()
            factor = math.sqrt(len(weights[own[0]])) * (square + 1e-16).rsqrt()
            weights |= {key: weights[key] * factor for key in own}
    return weights
