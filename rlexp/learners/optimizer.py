"""Optimisers as functions of tensors. They compute what those of `torch.optim` compute."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from rlexp.core.checks import KeyGroup, Positive, number
from rlexp.core.errors import RequestError, suggest
from rlexp.learners.parts import Network, Part, State

_OPTIONS: dict[str, dict[str, Any]] = {
    "adam": {"betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0},
    "adamw": {"betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.01},
    "radam": {"betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0},
    "rmsprop": {"alpha": 0.99, "eps": 1e-8, "momentum": 0.0, "weight_decay": 0.0},
    "sgd": {"momentum": 0.0, "weight_decay": 0.0},
}


@dataclass(frozen=True)
class Optimization(KeyGroup):
    optimizer: Literal["adam", "adamw", "radam", "rmsprop", "sgd"] = "adam"
    optimizer_kwargs: dict[str, Any] = field(default_factory=dict)
    max_grad_norm: Positive | None = None

    def options(self, default_eps: float | None = None) -> dict[str, Any]:
        """The arguments of the `torch.optim` class of this name, checked."""
        defaults = dict(_OPTIONS[self.optimizer])
        if default_eps is not None and "eps" in defaults:
            defaults["eps"] = default_eps
        return defaults | {key: self._checked(key, value) for key, value in self.optimizer_kwargs.items()}

    def _checked(self, key: str, value: Any) -> Any:
        known = _OPTIONS[self.optimizer]
        if key not in known:
            raise RequestError(
                f"Unknown key algo.optimizer_kwargs.{key}.{suggest(key, known)} "
                f"{self.optimizer} takes: {', '.join(known)}."
            )
        decay = number(0, 1 - 1e-7)
        try:
            if key != "betas":
                return {"eps": number(above=0), "weight_decay": number(0)}.get(key, decay)(value)
            if not isinstance(value, list | tuple) or len(value) != 2:
                raise ValueError("two numbers, such as [0.9,0.999]")
            return [decay(beta) for beta in value]
        except ValueError as error:
            raise RequestError(f"algo.optimizer_kwargs.{key} must be {error}, not {value!r}.") from None


class Optimizer(Part):
    """Trains one or more networks together. Gradients are clipped by their joint norm."""

    def __init__(self, optimization: Optimization, *networks: Network, default_eps: float | None = None) -> None:
        self.networks = networks
        self.kind, self.options = optimization.optimizer, optimization.options(default_eps)
        self.max_grad_norm = optimization.max_grad_norm
        wanted = {"mean": "betas" in self.options or self.options["momentum"] > 0, "square": self.kind != "sgd"}
        self._moments = [moment for moment, used in wanted.items() if used]

    def initial_state(self) -> State:
        moments = {
            self._key(moment, network): torch.zeros(network.size)
            for moment in self._moments
            for network in self.networks
        }
        return moments | {f"{self.name}.step": torch.zeros((), dtype=torch.float64)}

    def views(self, state: State) -> State:
        return {"step": state[f"{self.name}.step"]} | {
            f"{moment}.{network.name}.{layer}": view
            for moment in self._moments
            for network in self.networks
            for layer, view in network.split(state[self._key(moment, network)]).items()
        }

    def sections(self) -> dict[str, dict[str, int]]:
        return {
            self._key(moment, network): {
                f"the gradient of {layer} (its running {moment})": length
                for layer, length in network.sections()[network.name].items()
            }
            for moment in self._moments
            for network in self.networks
        }

    def _key(self, moment: str, network: Network) -> str:
        return f"{self.name}.{moment}.{network.name}"

    def step(self, state: State, loss: Tensor, learning_rate: Tensor) -> State:
        """Return the state after one step down the gradient of `loss`."""
        weights = [state[network.name] for network in self.networks]
        gradients = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        for network, gradient in zip(self.networks, gradients, strict=True):
            state = network.with_gradient(state, gradient)
        with torch.no_grad():
            if self.max_grad_norm is not None:
                norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
                scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
                gradients = tuple(gradient * scale for gradient in gradients)
            step = state[f"{self.name}.step"] + 1
            state = state | {f"{self.name}.step": step}
            for network, old, gradient in zip(self.networks, weights, gradients, strict=True):
                moments = {moment: state[self._key(moment, network)] for moment in self._moments}
                new = self._move(old, gradient, moments, learning_rate, step)
                state[network.name] = new.requires_grad_()
                state |= {self._key(moment, network): value for moment, value in moments.items()}
        return state

    def _move(self, weights: Tensor, gradient: Tensor, moments: State, rate: Tensor, step: Tensor) -> Tensor:
        """Return the new weights, and replace the entries of `moments`.

        Fused and in-place operations spare `eager` half of its passes over the weights.
        """
        options = self.options
        if options["weight_decay"] and self.kind == "adamw":
            weights = weights * (1 - rate * options["weight_decay"])
        elif options["weight_decay"]:
            gradient = gradient + options["weight_decay"] * weights
        # A dead unit's moments would decay into denormal numbers, which a CPU handles up to a hundred times
        # slower. This offset keeps them out of that range, and moves a weight by under 1e-8 of the rate.
        gradient = gradient + 1e-8 * options.get("eps", 1e-8)

        if "betas" in options:
            first, second = options["betas"]
            mean = moments["mean"] = moments["mean"].lerp(gradient, 1 - first)
            square = moments["square"] = (second * moments["square"]).addcmul_(gradient, gradient, value=1 - second)
            # Both bias corrections are folded into two scalars, worked out in double precision.
            root = (1 - _power(second, step)).sqrt()
            if self.kind == "radam":
                rectifier, adapts = _rectification(second, step)
                scale = torch.where(adapts, (rectifier * root).float() / (square.sqrt() + options["eps"]), 1.0)
                return weights - mean * scale * (rate / (1 - _power(first, step)).float())
            size = (root / (1 - _power(first, step))).float() * rate
            return weights.addcmul(mean / square.sqrt().add_((options["eps"] * root).float()), -size)
        if self.kind == "rmsprop":
            decay = options["alpha"]
            square = moments["square"] = decay * moments["square"] + (1 - decay) * gradient.square()
            gradient = gradient / (square.sqrt() + options["eps"])
        if options["momentum"]:
            gradient = moments["mean"] = options["momentum"] * moments["mean"] + gradient
        return weights - rate * gradient


def _rectification(decay: float, step: Tensor) -> tuple[Tensor, Tensor]:
    """RAdam's factor (Liu et al., 2020), and whether enough gradients have been seen to trust their variance."""
    longest, left = 2 / (1 - decay) - 1, _power(decay, step)
    length = longest - 2 * step * left / (1 - left)
    trusted = length.clamp(min=5.0)
    limit = longest / max((longest - 4) * (longest - 2), 1.0)  # at most 1 only where `length` never passes 5
    return ((trusted - 4) * (trusted - 2) / trusted * limit).sqrt(), length > 5


def _power(base: float, exponent: Tensor) -> Tensor:
    return (exponent * math.log(base)).exp() if base else torch.zeros_like(exponent)
