"""The pieces of a learner that own state.

All state is one dictionary of tensors, which a learner's functions take and return. A part knows which entries
are its own, by the name of the attribute that holds it.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

State = dict[str, Tensor]


class Part:
    name = ""  # set by the learner

    def initial_state(self) -> State:
        raise NotImplementedError

    @cached_property
    def keys(self) -> list[str]:
        return list(self.initial_state())

    def views(self, state: State) -> State:
        """The part's tensors as files name them. They share the state's memory."""
        return {key.removeprefix(f"{self.name}."): state[key] for key in self.keys}


class Scalar(Part):
    """A number that the learner sets itself."""

    def __init__(self, value: float = 0.0) -> None:
        self._value = value

    def initial_state(self) -> State:
        return {self.name: torch.tensor(self._value)}

    def __call__(self, state: State) -> Tensor:
        return state[self.name]


class _MethodCaller(nn.Module):
    """Lets `functional_call`, which calls only `forward`, call any method."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, method: str, *arguments: Any) -> Any:
        return getattr(self.module, method)(*arguments)


class Network(Part):
    """A module whose weights come from the state: `network(state, obs)`, or `network.method(state, …)`.

    Its trainable weights are one flat vector, so that an optimiser step or a blend is a few operations
    however many layers there are. Frozen weights and buffers are entries of their own. The module is in
    training mode when gradients are on, and in inference mode under `torch.no_grad()`.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module: Any = module.eval()  # all of it in one mode, since `_call` looks only at the root's
        self._caller = _MethodCaller(module)
        self._shapes = {name: weight.shape for name, weight in module.named_parameters() if weight.requires_grad}
        distinct = dict(module.named_parameters()) | dict(module.named_buffers())
        self._others = [name for name in module.state_dict() if name in distinct and name not in self._shapes]
        self.size = sum(shape.numel() for shape in self._shapes.values())
        self._last_split: tuple[Tensor, State] | None = None

    def initial_state(self) -> State:
        tensors = self.module.state_dict()
        flat = torch.cat([tensors[name].reshape(-1) for name in self._shapes])
        return {self.name: flat} | {f"{self.name}.{name}": tensors[name].clone() for name in self._others}

    def split(self, flat: Tensor) -> State:
        """Views of a flat vector, in the shapes of the trainable weights."""
        pieces = flat.split([shape.numel() for shape in self._shapes.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)}

    def views(self, state: State) -> State:
        return self.split(state[self.name]) | {name: state[f"{self.name}.{name}"] for name in self._others}

    def __call__(self, state: State, *arguments: Any) -> Any:
        return self._call("forward", state, *arguments)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_") or not callable(getattr(self.module, method, None)):
            raise AttributeError(f"{type(self.module).__name__} has no method {method}")
        return partial(self._call, method)

    def _call(self, method: str, state: State, *arguments: Any) -> Any:
        flat, training = state[self.name], torch.is_grad_enabled()
        if not (training and flat.requires_grad):
            weights = self.split(flat)
        else:  # calls with the same weights share one split, so that their gradients are gathered once
            if self._last_split is None or self._last_split[0] is not flat:
                self._last_split = flat, self.split(flat)
            weights = self._last_split[1]
        weights = weights | {name: state[f"{self.name}.{name}"] for name in self._others}
        if self.module.training != (training and flat.requires_grad):
            self.module.train(training and flat.requires_grad)
        named = {f"module.{name}": weight for name, weight in weights.items()}
        return functional_call(self._caller, named, (method, *arguments))

    def borrow(self, state: State, lender: "Network", prefix: str) -> State:
        """Copy the lender's weights under `prefix`, such as a shared encoder's, over this network's frozen ones."""
        theirs = lender.views(state)
        names = [name for name in self._others if name.startswith(prefix)]
        return state | {f"{self.name}.{name}": theirs[name].detach() for name in names}


class Target(Network):
    """A slowly updated copy of a network. No gradient reaches it."""

    def __init__(self, trained: Network) -> None:
        super().__init__(trained.module)
        self.trained = trained

    def blend(self, state: State, tau: float) -> State:
        """target ← (1 − τ)·target + τ·trained. Buffers, such as batch statistics, are copied."""
        trained = state[self.trained.name].detach()
        blended = trained if tau == 1 else (1 - tau) * state[self.name] + tau * trained
        copied = {f"{self.name}.{name}": state[f"{self.trained.name}.{name}"] for name in self._others}
        return state | {self.name: blended} | copied


def sharing_encoder(actor: nn.Module, critic: nn.Module) -> nn.Module:
    """Give `actor` a frozen copy of the critic's encoder, for `Network.borrow` to keep up to date."""
    encoder = actor.get_submodule("encoder")
    encoder.load_state_dict(critic.get_submodule("encoder").state_dict())
    encoder.requires_grad_(False)
    return actor
