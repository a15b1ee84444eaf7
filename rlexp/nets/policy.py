"""What a network must offer in order to act, and to be rebuilt from a file."""

from dataclasses import asdict
from typing import Any, Self

from torch import Tensor, nn

from rlexp.core.imports import Blueprint
from rlexp.core.streams import Noise
from rlexp.nets.architecture import Architecture


class PolicyNetwork(nn.Module):
    """Built as `Class(spaces, architecture, **arguments)`, where the arguments are JSON values.

    `forward` gives the deterministic action for each row of observations, and `explore` a random one.
    """

    squashed = False
    """Whether continuous actions are in [−1, 1], and not in the environment's own units."""

    holds_noise = False
    """Whether one draw of exploration noise lasts for several steps, as in gSDE."""

    takes_masks = False
    """Whether it never chooses an action that the observation's mask forbids."""

    value_layers: tuple[str, ...] = ("value_", "auxiliary_head.")
    """How the names of layers begin that play no part in acting, so that a saved policy need not have them."""

    blueprint: Blueprint

    def __new__(cls, *given: Any, **arguments: Any) -> Self:
        """One that is copied, or built in another way, gets no blueprint here."""
        network = super().__new__(cls)
        given += tuple(arguments.pop(name) for name in ("spaces", "architecture")[len(given) :] if name in arguments)
        if len(given) == 2 and isinstance(given[1], Architecture):
            target = f"{cls.__module__}.{cls.__qualname__}"
            network.blueprint = {"_target_": target, "architecture": asdict(given[1]), **arguments}
        return network

    def exploration_noise(self, n_envs: int) -> Noise | None:
        """The randomness that `explore` needs."""
        return None

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self(obs)
