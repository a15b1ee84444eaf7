"""Networks that give one value for each row."""

import torch
from torch import Tensor, nn

from rlexp.core.env_spaces import Spaces
from rlexp.nets.architecture import Architecture, initialise_orthogonally
from rlexp.nets.encoder import Encoder
from rlexp.nets.history import Observations
from rlexp.nets.memory import Memory


class Critics(nn.Module):
    """`count` independent estimates of Q(s, a), over one encoder and one memory."""

    def __init__(self, spaces: Spaces, architecture: Architecture, count: int) -> None:
        super().__init__()
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self.memory = Memory(architecture, self.encoder.width, "qf", shortcut=True)
        bodies = [architecture.body(self.memory.width + spaces.action.width, "qf") for _ in range(count)]
        self.q = nn.ModuleList(nn.Sequential(*body, nn.Linear(body.width, 1)) for body in bodies)

    def forward(self, obs: Observations, action: Tensor) -> list[Tensor]:
        joined = torch.cat([self.memory(self.encoder, obs), action], dim=1)
        return [q(joined).squeeze(1) for q in self.q]

    def first(self, obs: Observations, action: Tensor) -> Tensor:
        return self.q[0](torch.cat([self.memory(self.encoder, obs), action], dim=1)).squeeze(1)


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
