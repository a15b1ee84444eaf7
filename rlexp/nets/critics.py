"""Networks that judge states and actions, and never act."""

import torch
from torch import Tensor, nn

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import Blueprint, check_arguments, locate, with_tuples
from rlexp.nets.architecture import Architecture, initialise_orthogonally
from rlexp.nets.encoder import Encoder
from rlexp.nets.history import Observations
from rlexp.nets.memory import Memory
from rlexp.nets.q_network import QNetwork


class _Custom(nn.Module):
    """The user's critic, in the place of layers that read features and actions as one row."""

    def __init__(self, blueprint: Blueprint, features: int, actions: int, outputs: int) -> None:
        super().__init__()
        if "_target_" not in blueprint:
            raise RequestError(f"algo.critics.network needs a _target_, unlike {blueprint}.")
        self._name, self._widths, self._outputs = blueprint["_target_"], [features, actions], outputs
        arguments = with_tuples({key: value for key, value in blueprint.items() if key != "_target_"})
        kind = locate(self._name)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise RequestError(f"algo.critics.network must name a subclass of torch.nn.Module, unlike {self._name}.")
        check_arguments(kind, f"the critic {self._name}, after its three widths", arguments, given=3)
        self.module = kind(features, actions, outputs, **arguments)

    def forward(self, joined: Tensor) -> Tensor:
        outputs = self.module(*joined.split(self._widths, 1))
        if not isinstance(outputs, Tensor) or outputs.shape != (len(joined), self._outputs):
            found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise RequestError(
                f"The critic {self._name} must give (batch, outputs), here {(len(joined), self._outputs)}, "
                f"and gave {found}."
            )
        return outputs


class Critics(nn.Module):
    """`count` independent estimates of Q(s, a), over one encoder and one memory.

    Each has `atoms` outputs: one value, quantiles, or logits over the range `support`. `custom` names the user's module
    for each, which is built as `Class(features, actions, outputs, **arguments)` and called with features and actions.
    """

    grid: Tensor | None

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        count: int,
        atoms: int = 1,
        support: list[float] | None = None,
        custom: Blueprint | None = None,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self.memory = Memory(architecture, self.encoder.width, "qf", shortcut=True)
        if custom is None:
            bodies = [architecture.body(self.memory.width + spaces.action.width, "qf") for _ in range(count)]
            self.q = nn.ModuleList(nn.Sequential(*body, nn.Linear(body.width, atoms)) for body in bodies)
        else:
            self.q = nn.ModuleList(_Custom(custom, self.memory.width, spaces.action.width, atoms) for _ in range(count))
        grid = None if support is None else torch.linspace(support[0], support[1], atoms)
        self.register_buffer("grid", grid, persistent=False)

    def outputs(self, obs: Observations, action: Tensor) -> list[Tensor]:
        """(B, atoms) from each critic."""
        joined = torch.cat([self.memory(self.encoder, obs), action], dim=1)
        return [q(joined) for q in self.q]

    def value(self, outputs: Tensor) -> Tensor:
        """(B,): the expected return that one critic's outputs stand for."""
        if self.grid is not None:
            return (outputs.softmax(1) * self.grid).sum(1)
        return outputs.squeeze(1) if outputs.shape[1] == 1 else outputs.mean(1)

    def forward(self, obs: Observations, action: Tensor) -> list[Tensor]:
        return [self.value(outputs) for outputs in self.outputs(obs, action)]

    def first(self, obs: Observations, action: Tensor) -> Tensor:
        return self.value(self.q[0](torch.cat([self.memory(self.encoder, obs), action], dim=1)))


class DiscreteCritics(nn.Module):
    """`count` estimates of Q(s, ·), each (B, actions), that share no layer."""

    def __init__(self, spaces: Spaces, architecture: Architecture, count: int) -> None:
        super().__init__()
        self.q = nn.ModuleList(QNetwork(spaces, architecture) for _ in range(count))

    def forward(self, obs: Tensor) -> list[Tensor]:
        return [q.outputs(obs).squeeze(2) for q in self.q if isinstance(q, QNetwork)]


class ValueNetwork(nn.Module):
    """V(s)."""

    def __init__(self, spaces: Spaces, architecture: Architecture, ortho_init: bool) -> None:
        super().__init__()
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self.body = architecture.body(self.encoder.width, "vf")
        self.head = nn.Linear(self.body.width, 1)
        if ortho_init:
            initialise_orthogonally(self.body if architecture.encoder else self, 2**0.5)
            initialise_orthogonally(self.head, 1.0)

    def forward(self, obs: Tensor) -> Tensor:
        return self.head(self.body(self.encoder(obs))).squeeze(1)
