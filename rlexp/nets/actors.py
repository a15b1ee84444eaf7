"""Actors for continuous off-policy methods. Their actions are in [−1, 1]."""

import torch
from torch import Tensor, nn

from rlexp.core.env_spaces import Spaces
from rlexp.core.streams import Noise
from rlexp.nets.architecture import Architecture
from rlexp.nets.distributions import Gaussian, state_dependent_gaussian, state_dependent_noise
from rlexp.nets.encoder import Encoder
from rlexp.nets.history import ACTING, Observations
from rlexp.nets.memory import Memory
from rlexp.nets.policy import PolicyNetwork


class DeterministicActor(PolicyNetwork):
    squashed = True

    def __init__(self, spaces: Spaces, architecture: Architecture, /) -> None:
        super().__init__()
        spaces.require_bounded_actions()
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self.memory = Memory(architecture, self.encoder.width, ACTING, shortcut=True)
        self.body = architecture.body(self.memory.width, "pi")
        self.mean = nn.Linear(self.body.width, spaces.action.width)

    def _hidden(self, obs: Observations) -> Tensor:
        return self.body(self.memory(self.encoder, obs))

    def forward(self, obs: Observations) -> Tensor:
        return self.mean(self._hidden(obs)).tanh()


class SquashedGaussianActor(DeterministicActor):
    """tanh of a Gaussian whose spread is a function of the state."""

    def __init__(self, spaces: Spaces, architecture: Architecture, /) -> None:
        super().__init__(spaces, architecture)
        self.log_std = nn.Linear(self.body.width, spaces.action.width)

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, self.mean.out_features))

    def explore(self, obs: Observations, noise: Tensor) -> Tensor:
        return self.sample(obs, noise)[0]

    def sample(self, obs: Observations, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action and its log-probability."""
        gaussian = self._gaussian(obs)
        return _squash(gaussian.sample(noise), gaussian.log_prob_of_noise(noise))

    def score(self, obs: Observations, action: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of a given action, and the deterministic action."""
        return _score(self._gaussian(obs), action)

    def _gaussian(self, obs: Observations) -> Gaussian:
        hidden = self._hidden(obs)
        return Gaussian(self.mean(hidden), self.log_std(hidden).clamp(-20.0, 2.0))


class BoundedMeanActor(DeterministicActor):
    """IQL's: a Gaussian round a tanh, with one spread for all states. Its samples are clipped, and not squashed."""

    def __init__(self, spaces: Spaces, architecture: Architecture, /) -> None:
        super().__init__(spaces, architecture)
        self.log_std = nn.Parameter(torch.zeros(spaces.action.width))

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, self.mean.out_features))

    def explore(self, obs: Observations, noise: Tensor) -> Tensor:
        return self._gaussian(obs).sample(noise).clamp(-1.0, 1.0)

    def score(self, obs: Observations, action: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of a given action, and the deterministic action."""
        gaussian = self._gaussian(obs)
        return gaussian.log_prob(action), gaussian.mean

    def _gaussian(self, obs: Observations) -> Gaussian:
        return Gaussian(self(obs), self.log_std.clamp(-5.0, 2.0))


class StateDependentActor(DeterministicActor):
    """tanh of a mean plus gSDE noise. The mean stays within ±2, as in Stable-Baselines3."""

    holds_noise = True

    def __init__(self, spaces: Spaces, architecture: Architecture, /, log_std_init: float = -3.0) -> None:
        super().__init__(spaces, architecture)
        self.log_std = nn.Parameter(torch.full((self.body.width, spaces.action.width), log_std_init))

    def forward(self, obs: Observations) -> Tensor:
        return self.mean(self._hidden(obs)).clamp(-2.0, 2.0).tanh()

    def exploration_noise(self, n_envs: int) -> Noise:
        return Noise((n_envs, *self.log_std.shape))

    def explore(self, obs: Observations, noise: Tensor) -> Tensor:
        return self.sample(obs, noise)[0]

    def sample(self, obs: Observations, noise: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self._hidden(obs)
        mean = self.mean(hidden).clamp(-2.0, 2.0)
        unsquashed = mean + state_dependent_noise(hidden, self.log_std, noise)
        return _squash(unsquashed, state_dependent_gaussian(mean, hidden, self.log_std).log_prob(unsquashed))

    def score(self, obs: Observations, action: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self._hidden(obs)
        return _score(state_dependent_gaussian(self.mean(hidden).clamp(-2.0, 2.0), hidden, self.log_std), action)


def soft_actor(spaces: Spaces, architecture: Architecture, use_sde: bool, log_std_init: float) -> PolicyNetwork:
    if use_sde:
        return StateDependentActor(spaces, architecture, log_std_init=log_std_init)
    return SquashedGaussianActor(spaces, architecture)


def _score(gaussian: Gaussian, action: Tensor) -> tuple[Tensor, Tensor]:
    inside = action.clamp(-1 + 1e-6, 1 - 1e-6)  # where the inverse of tanh is finite
    unsquashed = 0.5 * ((1 + inside) / (1 - inside)).log()
    return _squash(unsquashed, gaussian.log_prob(unsquashed))[1], gaussian.mean.tanh()


def _squash(unsquashed: Tensor, log_prob: Tensor) -> tuple[Tensor, Tensor]:
    action = unsquashed.tanh()
    # ONNX Runtime's tanh can pass 1 by a rounding error, which the 1e-6 is more than enough to absorb.
    return action, log_prob - (1 - action.square() + 1e-6).log().sum(1)
