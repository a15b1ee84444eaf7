"""Policies for on-policy methods: Gaussian for continuous actions, categorical for discrete ones."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from rlexp.core.env_spaces import Spaces, UnfitSpaceError
from rlexp.core.streams import Noise
from rlexp.nets.architecture import Architecture, initialise_orthogonally
from rlexp.nets.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    state_dependent_gaussian,
    state_dependent_noise,
)
from rlexp.nets.encoder import Encoder
from rlexp.nets.history import ACTING, Observations
from rlexp.nets.masking import masked
from rlexp.nets.memory import Memory
from rlexp.nets.policy import PolicyNetwork


class StochasticPolicy(PolicyNetwork):
    takes_masks = True

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        /,
        log_std_init: float = 0.0,
        ortho_init: bool = True,
        use_sde: bool = False,
        squashed_actions: bool = False,
    ) -> None:
        super().__init__()
        action = spaces.action
        if use_sde and not action.continuous:
            raise UnfitSpaceError(f"algo.use_sde needs continuous actions, and these are {action.space}.")
        if squashed_actions:
            spaces.require_bounded_actions()
        self.squashed, self.holds_noise = squashed_actions, use_sde
        self._codec, self._choices, self._ortho_init = spaces.observation, action.choices, ortho_init
        self.encoder = self._encoder(spaces, architecture)
        self.memory = Memory(architecture, self.encoder.width, ACTING)
        self.body = self._initialised(architecture.body(self.memory.width, "pi"), 2**0.5)
        self.head = self._initialised(nn.Linear(self.body.width, sum(action.choices) or action.width), 0.01)
        if action.continuous:
            shape = (self.body.width, action.width) if use_sde else (action.width,)
            self.log_std = nn.Parameter(torch.full(shape, log_std_init))

    def _initialised(self, module: Any, gain: float) -> Any:
        if self._ortho_init:
            initialise_orthogonally(module, gain)
        return module

    def _encoder(self, spaces: Spaces, architecture: Architecture) -> Encoder:
        encoder = Encoder(spaces.observation, architecture.encoder)
        # A user's encoder may come with trained weights.
        return encoder if architecture.encoder else self._initialised(encoder, 2**0.5)

    def hidden(self, obs: Observations) -> Tensor:
        return self.body(self.memory(self.encoder, obs))

    def _distribution(self, hidden: Tensor, obs: Observations) -> Distribution:
        if self._choices:
            return Categorical(masked(self.head(hidden), obs, self._codec), self._choices)
        if self.holds_noise:  # the noise trains σ and not the features, as in Stable-Baselines3
            return state_dependent_gaussian(self.head(hidden), hidden.detach(), self.log_std)
        return Gaussian(self.head(hidden), self.log_std)

    def distribution(self, obs: Observations) -> Distribution:
        return self._distribution(self.hidden(obs), obs)

    def forward(self, obs: Observations) -> Tensor:
        return self.distribution(obs).mode()

    def exploration_noise(self, n_envs: int) -> Noise:
        if self._choices:
            return Noise((n_envs, sum(self._choices)), "gumbel")
        return Noise((n_envs, *self.log_std.shape))

    def explore(self, obs: Observations, noise: Tensor) -> Tensor:
        hidden = self.hidden(obs)
        if self.holds_noise:
            return self.head(hidden) + state_dependent_noise(hidden, self.log_std, noise)
        return self._distribution(hidden, obs).sample(noise)

    def spread(self) -> dict[str, Tensor]:
        """The `std` metric, for a policy that has one."""
        return {} if self._choices else {"std": self.log_std.exp().mean()}


class ActorCritic(StochasticPolicy):
    """A policy and a value function with separate hidden layers, and one encoder if it is shared."""

    def __init__(self, spaces: Spaces, architecture: Architecture, /, **options: Any) -> None:
        super().__init__(spaces, architecture, **options)
        self.value_encoder = None if architecture.share_encoder else self._encoder(spaces, architecture)
        self.value_memory = Memory(architecture, self.encoder.width, "vf")
        self.value_body = self._initialised(architecture.body(self.value_memory.width, "vf"), 2**0.5)
        self.value_head = self._initialised(nn.Linear(self.value_body.width, 1), 1.0)

    def distribution_and_value(self, obs: Observations) -> tuple[Distribution, Tensor]:
        encoder = cache(self.encoder)  # a shared one runs once
        hidden = self.body(self.memory(encoder, obs))
        value_features = self.value_memory(encoder if self.value_encoder is None else self.value_encoder, obs)
        return self._distribution(hidden, obs), self.value_head(self.value_body(value_features)).squeeze(1)


class PhasicPolicy(StochasticPolicy):
    """A policy with an extra value head on its own hidden layers, for PPG's auxiliary phase."""

    def __init__(self, spaces: Spaces, architecture: Architecture, /, **options: Any) -> None:
        super().__init__(spaces, architecture, **options)
        self.auxiliary_head = self._initialised(nn.Linear(self.body.width, 1), 1.0)

    def distribution_and_value(self, obs: Observations) -> tuple[Distribution, Tensor]:
        hidden = self.hidden(obs)
        return self._distribution(hidden, obs), self.auxiliary_head(hidden).squeeze(1)
