"""Actors for continuous off-policy methods. Their actions are in [−1, 1]."""

import torch
from torch import Tensor, nn

from rlexp.core.streams import Noise
from rlexp.core.task import Spaces
from rlexp.nets.architecture import Architecture
from rlexp.nets.distributions import Gaussian, state_dependent_gaussian, state_dependent_noise
from rlexp.nets.encoder import Encoder
from rlexp.nets.policy import PolicyNetwork


class DeterministicActor(PolicyNetwork):
    squashed = True

    def __init__(self, spaces: Spaces, architecture: Architecture, /) -> None:
        super().__init__()
        spaces.require_bounded_actions()
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self.body = architecture.body(self.encoder.width, "pi")
        self.mean = nn.Linear(self.body.width, spaces.action.width)

    def forward(self, obs: Tensor) -> Tensor:
        return self.mean(self.body(self.encoder(obs))).tanh()


class SquashedGaussianActor(DeterministicActor):
    """tanh of a Gaussian whose spread is a function of the state."""

    def __init__(self, spaces: Spaces, architecture: Architecture, /) -> None:
        super().__init__(spaces, architecture)
        self.log_std = nn.Linear(self.body.width, spaces.action.width)

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, self.mean.out_features))

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.sample(obs, noise)[0]

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action and its log-probability."""
        hidden = self.body(self.encoder(obs))
        gaussian = Gaussian(self.mean(hidden), self.log_std(hidden).clamp(-20.0, 2.0))
        return _squash(gaussian.sample(noise), gaussian.log_prob_of_noise(noise))


class StateDependentActor(DeterministicActor):
    """tanh of a mean plus gSDE noise. The mean stays within ±2, as in Stable-Baselines3."""

    holds_noise = True

    def __init__(self, spaces: Spaces, architecture: Architecture, /, log_std_init: float = -3.0) -> None:
        super().__init__(spaces, architecture)
        self.log_std = nn.Parameter(torch.full((self.body.width, spaces.action.width), log_std_init))

    def forward(self, obs: Tensor) -> Tensor:
        return self.mean(self.body(self.encoder(obs))).clamp(-2.0, 2.0).tanh()

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, *self.log_std.shape))

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.sample(obs, noise)[0]

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.body(self.encoder(obs))
        mean = self.mean(hidden).clamp(-2.0, 2.0)
        unsquashed = mean + state_dependent_noise(hidden, self.log_std, noise)
        return _squash(unsquashed, state_dependent_gaussian(mean, hidden, self.log_std).log_prob(unsquashed))


def _squash(unsquashed: Tensor, log_prob: Tensor) -> tuple[Tensor, Tensor]:
    action = unsquashed.tanh()
    # ONNX Runtime's tanh can pass 1 by a rounding error, which the 1e-6 is more than enough to absorb.
    return action, log_prob - (1 - action.square() + 1e-6).log().sum(1)
