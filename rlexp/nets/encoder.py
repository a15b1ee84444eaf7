"""From observation rows to features."""

import copy
from typing import Any, Self

import torch
from gymnasium import spaces as gym
from torch import Tensor, nn

from rlexp.core.errors import RequestError, suggest
from rlexp.core.imports import Blueprint, check_arguments, locate, with_tuples
from rlexp.core.observations import Field, ImageLayout, ObservationCodec
from rlexp.core.spaces import assemble, choices_and_starts
from rlexp.nets.history import Rows


def one_hot(index: Tensor, count: int) -> Tensor:
    """(B, 1) → (B, count). `F.one_hot` reads its argument on the host to check it."""
    return (index == torch.arange(count, device=index.device)).float()


class NatureCNN(nn.Sequential):
    """The image encoder of Mnih et al. (2015). Images under 36 pixels get small kernels with padding."""

    def __init__(self, channels: int, height: int, width: int, features: int = 512) -> None:
        large = min(height, width) >= 36
        kernels = [(8, 4, 0), (4, 2, 0), (3, 1, 0)] if large else [(3, 1, 1), (3, 2, 1), (3, 2, 1)]
        layers: list[nn.Module] = []
        for filters, (size, stride, padding) in zip((32, 64, 64), kernels, strict=True):
            layers += [nn.Conv2d(channels, filters, size, stride, padding), nn.ReLU()]
            channels = filters
            height, width = ((side + 2 * padding - size) // stride + 1 for side in (height, width))
        super().__init__(*layers, nn.Flatten(), nn.Linear(channels * height * width, features), nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        # The same values with their channels adjacent in memory, where convolutions are a third faster.
        return super().forward(images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2))


class Encoder(nn.Module):
    """Vectors pass through, discrete values become one-hot, and images go through `NatureCNN`.

    `custom` replaces that with the user's module, for the whole observation or for some of its keys. The
    module is built as `Class(space, **arguments)`. It gets float32 in the space's own shape, images scaled to
    [0, 1], and discrete values as int64 counted from 0.
    """

    def __init__(self, codec: ObservationCodec, custom: dict[str, Any] | None = None) -> None:
        super().__init__()
        self._codec = codec
        custom = custom or {}
        self.whole = _build(custom, codec.space) if "_target_" in custom else None
        self._custom_keys = set(custom) if self.whole is None else set()
        names = [field.name for field in codec.fields]
        for key in self._custom_keys - set(names):
            raise RequestError(
                f"algo.encoder needs a _target_, or one for each of the observation's keys {names}, "
                f"and has {key}.{suggest(key, names)}"
            )
        self.fields = nn.ModuleList(self._field_encoder(field, custom) for field in codec.fields)
        self.eval()
        with torch.no_grad():
            self.width: int = self(torch.from_numpy(codec.rows(2))).shape[1]

    def train(self, mode: bool = True) -> Self:
        """A part whose weights are all frozen stays as it was trained: fixed batch statistics, and no dropout."""
        super().train(mode)
        if mode and (self.whole is not None or self._custom_keys):
            _rest_frozen_parts(self)
        return self

    def _field_encoder(self, field: Field, custom: dict[str, Any]) -> nn.Module:
        if field.name in self._custom_keys:
            return _build(custom[field.name], field.space)
        if field.kind == "image" and self.whole is None:
            layout = ImageLayout.of(field.space)
            return NatureCNN(layout.channels, layout.height, layout.width)
        return nn.Identity()

    def forward(self, obs: Rows) -> Tensor:
        columns = list(zip(self._codec.fields, self._split(obs) if isinstance(obs, Tensor) else obs, strict=False))
        if self.whole is not None:
            return _checked(self.whole(assemble(self._codec.space, (_shaped(*column) for column in columns))))
        features = [self._features(*column, module) for column, module in zip(columns, self.fields, strict=True)]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)

    def _split(self, rows: Tensor) -> list[Tensor]:
        parts = [rows[:, field.columns] for field in self._codec.fields]
        if not self._codec.has_image:
            return parts
        return [
            part if field.kind == "image" else part.clone(memory_format=torch.contiguous_format).view(torch.float32)
            for field, part in zip(self._codec.fields, parts, strict=True)
        ]

    def _features(self, field: Field, values: Tensor, module: nn.Module) -> Tensor:
        if field.name in self._custom_keys:
            return _checked(module(_shaped(field, values)))
        if field.kind == "image":
            return module(ImageLayout.of(field.space).channels_first(_shaped(field, values)))
        if field.kind == "vector":
            return values
        counts = choices_and_starts(field.space)[0].tolist()
        return torch.cat([one_hot(values[:, i : i + 1], count) for i, count in enumerate(counts)], dim=1)


def _shaped(field: Field, values: Tensor) -> Tensor:
    values = values.reshape(values.shape[0], *(field.space.shape or ()))  # after -1, ONNX would forget the sizes
    return values.long() if field.kind == "discrete" else values / 255.0 if field.kind == "image" else values


def _build(blueprint: Blueprint, space: gym.Space[Any]) -> nn.Module:
    if not isinstance(blueprint, dict) or "_target_" not in blueprint:
        raise RequestError(f"Each encoder in algo.encoder needs a _target_, unlike {blueprint}.")
    name = blueprint["_target_"]
    arguments = with_tuples({key: value for key, value in blueprint.items() if key != "_target_"})
    if isinstance(kind := locate(name), nn.Module):  # each network trains a copy, and the user's stays as it is
        return copy.deepcopy(kind).cpu()
    check_arguments(kind, f"the encoder {name}, after the space", arguments, given=1)
    if not isinstance(module := kind(space, **arguments), nn.Module):
        raise RequestError(f"The encoder {name} must be a torch.nn.Module, and is {type(module).__name__}.")
    return module


def _checked(features: Any) -> Tensor:
    if not (isinstance(features, Tensor) and features.ndim == 2 and features.dtype == torch.float32):
        found = f"{features.dtype} {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
        raise RequestError(
            f"algo.encoder must give (batch, features) as float32, and gave {found}. End it with nn.Flatten()."
        )
    return features


def _rest_frozen_parts(module: nn.Module) -> None:
    for part in module.children():
        trained = [weight.requires_grad for weight in part.parameters()]
        if trained and not any(trained):
            part.eval()
        elif not all(trained):
            _rest_frozen_parts(part)
