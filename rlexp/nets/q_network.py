"""Action values for discrete actions."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlexp.core.env_spaces import Spaces, UnfitSpaceError
from rlexp.core.spaces import choices_and_starts
from rlexp.core.streams import Noise
from rlexp.nets.architecture import Architecture
from rlexp.nets.encoder import Encoder
from rlexp.nets.history import ACTING, Observations
from rlexp.nets.masking import masked
from rlexp.nets.memory import Memory
from rlexp.nets.policy import PolicyNetwork


class NoisyLinear(nn.Linear):
    """A layer with learned, factorised Gaussian noise on its weights (Fortunato et al., 2018)."""

    def __init__(self, inputs: int, outputs: int, std: float) -> None:
        super().__init__(inputs, outputs)  # PyTorch starts both means uniform in ±1/√inputs, as the paper does
        self.weight_std = nn.Parameter(torch.full_like(self.weight, std / math.sqrt(inputs)))
        self.bias_std = nn.Parameter(torch.full_like(self.bias, std / math.sqrt(inputs)))
        self.noise_columns = slice(0)  # this layer's share of the network's noise

    def noisy(self, x: Tensor, factors: Tensor) -> Tensor:
        inward, outward = factors[self.noise_columns].split([self.in_features, self.out_features])
        weight = self.weight + self.weight_std * (outward[:, None] @ inward[None, :])
        return functional.linear(x, weight, self.bias + self.bias_std * outward)


class QNetwork(PolicyNetwork):
    """`atoms` outputs for each action: one value, quantiles, or logits over the range `support`."""

    takes_masks = True
    grid: Tensor | None

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        /,
        atoms: int = 1,
        support: list[float] | None = None,
        dueling: bool = False,
        noisy_std: float | None = None,
    ) -> None:
        super().__init__()
        self.n_actions, self.atoms = spaces.require_one_discrete_action(), atoms
        linear = nn.Linear if noisy_std is None else partial(NoisyLinear, std=noisy_std)
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self._codec, self.memory = spaces.observation, Memory(architecture, self.encoder.width, ACTING, shortcut=True)
        self.body = architecture.body(self.memory.width, "qf", linear)
        self.head = linear(self.body.width, self.n_actions * atoms)
        self.value_head = linear(self.body.width, atoms) if dueling else None
        grid = None if support is None else torch.linspace(support[0], support[1], atoms)
        self.register_buffer("grid", grid, persistent=False)
        self._noise_size = 0
        for layer in self.modules():
            if isinstance(layer, NoisyLinear):
                start, self._noise_size = self._noise_size, self._noise_size + sum(layer.weight.shape)
                layer.noise_columns = slice(start, self._noise_size)

    def outputs(self, obs: Observations, noise: Tensor | None = None) -> Tensor:
        """(B, actions, atoms). Without `noise`, noisy layers use their means."""
        factors = None if noise is None else noise.sign() * noise.abs().sqrt()

        def through(layer: nn.Module, x: Tensor) -> Tensor:
            return layer.noisy(x, factors) if factors is not None and isinstance(layer, NoisyLinear) else layer(x)

        hidden = self.memory(self.encoder, obs)
        for layer in self.body:
            hidden = through(layer, hidden)
        outputs = through(self.head, hidden).view(-1, self.n_actions, self.atoms)
        if self.value_head is None:
            return outputs
        return through(self.value_head, hidden).unsqueeze(1) + outputs - outputs.mean(1, keepdim=True)

    def values(self, outputs: Tensor) -> Tensor:
        """(B, actions): the expected return that the outputs stand for."""
        return outputs.mean(2) if self.grid is None else (outputs.softmax(2) * self.grid).sum(2)

    def allowed(self, values: Tensor, obs: Observations) -> Tensor:
        """`values` of the actions at `obs`, with those that its mask forbids out of the running."""
        return masked(values, obs, self._codec)

    def forward(self, obs: Observations) -> Tensor:
        return self.allowed(self.values(self.outputs(obs)), obs).argmax(1, keepdim=True)

    def exploration_noise(self, n_envs: int) -> Noise | None:
        return Noise((self._noise_size,)) if self._noise_size else None

    def explore(self, obs: Observations, noise: Tensor) -> Tensor:
        return self.allowed(self.values(self.outputs(obs, noise)), obs).argmax(1, keepdim=True)


class ImplicitQNetwork(QNetwork):
    """The quantiles of each action's return at any levels (Dabney et al., 2018).

    A level is embedded by cosines, and multiplies what goes into the last hidden layer.
    """

    frequencies: Tensor

    def __init__(
        self, spaces: Spaces, architecture: Architecture, /, atoms: int = 64, cosines: int = 64, dueling: bool = False
    ) -> None:
        super().__init__(spaces, architecture, dueling=dueling)
        layers = [(i, layer) for i, layer in enumerate([*self.body, self.head]) if isinstance(layer, nn.Linear)]
        self._joins_at, joined = layers[-2:][0]
        self.atoms, self.embedding = atoms, nn.Linear(cosines, joined.in_features)
        self.register_buffer("frequencies", math.pi * torch.arange(1.0, cosines + 1), persistent=False)

    def outputs(self, obs: Observations, noise: Tensor | None = None) -> Tensor:
        """(B, actions, atoms) at the levels `noise`, which are (B, atoms). Without any, they are evenly spaced."""
        layers, hidden = list(self.body), self.memory(self.encoder, obs)
        for layer in layers[: self._joins_at]:
            hidden = layer(hidden)
        levels = (torch.arange(self.atoms, device=hidden.device)[None] + 0.5) / self.atoms if noise is None else noise
        embedded = self.embedding((levels.unsqueeze(2) * self.frequencies).cos()).relu()
        hidden = (hidden.unsqueeze(1) * embedded).flatten(0, 1)
        for layer in layers[self._joins_at :]:
            hidden = layer(hidden)
        outputs = self.head(hidden)
        if self.value_head is not None:
            outputs = self.value_head(hidden) + outputs - outputs.mean(1, keepdim=True)
        return outputs.view(-1, self.atoms, self.n_actions).transpose(1, 2)

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, self.atoms), "uniform")


class QTable(PolicyNetwork):
    """One number for each state and action. Ties go to the lowest action, or at random while exploring."""

    MOST_ENTRIES = 10_000_000
    takes_masks = True
    strides: Tensor

    def __init__(self, spaces: Spaces, architecture: Architecture, /, initial_value: float = 1.0) -> None:
        super().__init__()
        n_actions, observation = spaces.require_one_discrete_action(), spaces.observation
        if any(field.kind != "discrete" for field in observation.fields):
            raise UnfitSpaceError(f"A table needs discrete observations, and these are {observation.space}.")
        counts = [n for field in observation.fields for n in choices_and_starts(field.space)[0].tolist()]
        if math.prod(counts) * n_actions > self.MOST_ENTRIES:
            raise UnfitSpaceError(f"A table for {spaces} would have more than {self.MOST_ENTRIES:,} entries.")
        self.codec = observation
        self.table = nn.Parameter(torch.full((math.prod(counts), n_actions), initial_value))
        self.register_buffer("strides", torch.from_numpy(np.cumprod([1, *counts[:-1]])), persistent=False)

    def state_index(self, obs: Tensor) -> Tensor:
        rows = obs if isinstance(obs, Tensor) else torch.cat(obs, dim=1)
        return (rows[:, : self.codec.seen_width] * self.strides).sum(1)

    def _allowed(self, obs: Tensor) -> Tensor:
        return masked(self.table[self.state_index(obs)], obs, self.codec)

    def forward(self, obs: Tensor) -> Tensor:
        return self._allowed(obs).argmax(1, keepdim=True)

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, self.table.shape[1]), "uniform")

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        values = self._allowed(obs)
        return ((values == values.amax(1, keepdim=True)) + noise / 2).argmax(1, keepdim=True)
