"""What a network must offer in order to act, and to be rebuilt from a file."""

from dataclasses import asdict
from typing import Any, Self

from torch import Tensor, nn

from rlexp.core.imports import Blueprint
from rlexp.core.streams import Noise
from rlexp.core.task import Spaces
from rlexp.nets.architecture import Architecture


class PolicyNetwork(nn.Module):
    """Built as `Class(spaces, architecture, **arguments)`, where the arguments are JSON values.

    `forward` gives the deterministic action for each row of observations, and `explore` a random one.
    """

    squashed = False
    """Whether continuous actions are in [−1, 1], and not in the environment's own units."""

    holds_noise = False
    """Whether one draw of exploration noise lasts for several steps, as in gSDE."""

    value_layers: tuple[str, ...] = ("value_", "auxiliary_head.")
    """How the names of layers begin that play no part in acting, so that a saved policy need not have them."""

    blueprint: Blueprint

    def __new__(
        cls, spaces: Spaces | None = None, architecture: Architecture | None = None, /, **arguments: Any
    ) -> Self:
        network = super().__new__(cls)
        if architecture is not None:  # it is None when a module is copied
            target = f"{cls.__module__}.{cls.__qualname__}"
            network.blueprint = {"_target_": target, "architecture": asdict(architecture), **arguments}
        return network

    def exploration_noise(self, n_envs: int) -> Noise | None:
        """The randomness that `explore` needs."""
        return None

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self(obs)
