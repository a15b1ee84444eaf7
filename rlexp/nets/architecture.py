"""The keys that shape a network, and the layers that they stand for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

from torch import nn

from rlexp.core.checks import Count, KeyGroup, Positive, PositiveCount, PositiveFraction, number, whole
from rlexp.core.errors import RequestError
from rlexp.core.imports import locate
from rlexp.nets.batch_renorm import BatchRenorm

Role = Literal["pi", "vf", "qf"]

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
}


def _check_widths(value: Any) -> list[int] | dict[str, list[int]]:
    def widths(layers: Any) -> list[int]:
        if not isinstance(layers, list | tuple):
            raise ValueError
        return [whole(1)(width) for width in layers]

    try:
        if isinstance(value, Mapping) and value and set(value) <= {"pi", "vf", "qf"}:
            return {role: widths(layers) for role, layers in value.items()}
        return widths(value)
    except ValueError:
        raise ValueError("a list of layer widths such as [64,64], or one for each of pi, vf and qf") from None


def _check_activation(value: Any) -> str:
    if isinstance(value, str) and "." in value:
        return value
    spellings = {name.replace("_", ""): name for name in ACTIVATIONS}
    if (spelled := str(value).lower().replace("_", "")) not in spellings:
        raise ValueError(f"one of {', '.join(ACTIVATIONS)}, or your own module.Class")
    return spellings[spelled]


def _check_roles(value: Any) -> bool | list[str]:
    if isinstance(value, bool) or (isinstance(value, list) and all(role in ("pi", "vf", "qf") for role in value)):
        return value
    raise ValueError("true or false, or a list of some of pi, vf and qf")


@dataclass(frozen=True)
class Architecture(KeyGroup):
    net_arch: Annotated[list[int] | dict[str, list[int]], _check_widths] = field(default_factory=lambda: [64, 64])
    activation: Annotated[str, _check_activation] = "relu"
    layer_norm: Annotated[bool | list[str], _check_roles] = False
    encoder: dict[str, Any] | None = None  # a blueprint, or one for each key of the observation
    share_encoder: bool = False
    memory: Literal["none", "gru", "lstm"] = "none"
    memory_size: PositiveCount = 64
    dropout_rate: Annotated[float, number(0, 0.99)] = 0.0  # in qf alone
    batch_norm: bool = False
    batch_norm_momentum: PositiveFraction = 0.01
    batch_norm_eps: Positive = 1e-3
    renorm_warmup_steps: Count = 100_000

    def widths(self, role: Role) -> list[int]:
        if isinstance(self.net_arch, list):
            return self.net_arch
        if role not in self.net_arch:
            raise RequestError(f"algo.net_arch has no {role}, which this algorithm needs. Add {role}:[64,64].")
        return self.net_arch[role]

    def body(self, inputs: int, role: Role, linear: Callable[[int, int], nn.Module] = nn.Linear) -> "Body":
        activation = ACTIVATIONS.get(self.activation) or locate(self.activation)
        normalises = self.layer_norm if isinstance(self.layer_norm, bool) else role in self.layer_norm
        renorm = partial(
            BatchRenorm,
            momentum=self.batch_norm_momentum,
            eps=self.batch_norm_eps,
            warmup_steps=self.renorm_warmup_steps,
        )
        layers: list[nn.Module] = [renorm(inputs)] if self.batch_norm and self.widths(role) else []
        for width in self.widths(role):
            layers += [linear(inputs, width)]
            layers += [nn.Dropout(self.dropout_rate)] if self.dropout_rate and role == "qf" else []
            layers += [nn.LayerNorm(width)] if normalises else []
            layers += [activation(), renorm(width)] if self.batch_norm else [activation()]
            inputs = width
        body = Body(*layers)
        body.width = inputs
        return body


class Body(nn.Sequential):
    """The hidden layers. `width` is that of their output."""

    width: int


def initialise_orthogonally(module: nn.Module, gain: float) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
