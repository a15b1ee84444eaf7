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

from rlexp.core.errors import RequestError

State = dict[str, Tensor]


def changes(before: State, after: State) -> State:
    return {name: value for name, value in after.items() if value is not before[name]}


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

    def sections(self) -> dict[str, dict[str, int]]:
        """For each of its entries that is a flat vector: the names and lengths of the layers in it."""
        return {}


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


class InMode:
    """A network in one mode: call it with the state, or call a method of its module so."""

    def __init__(self, network: "Network", training: bool | None) -> None:
        self._network, self._training = network, training

    def __call__(self, state: State, *arguments: Any) -> Any:
        return self._network._run("forward", self._training, state, *arguments)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_") or not callable(getattr(self._network.module, method, None)):
            raise AttributeError(f"{type(self._network.module).__name__} has no method {method}")
        return partial(self._network._run, method, self._training)


class Network(Part):
    """A module whose weights come from the state: `network.train(state, obs)`, or `network.eval.method(state, …)`.

    `train` and `eval` are the module's mode, which has nothing to do with whether gradients are on. With neither, as
    in `network(state, obs)`, it is in training mode exactly when gradients reach its weights.

    Its trainable weights are one flat vector, so that an optimiser step or a blend is a few operations
    however many layers there are. Frozen weights and buffers are entries of their own.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module: Any = module.eval()  # as it is between calls
        self._caller = _MethodCaller(module)
        self._trained = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        self._shapes = {name: weight.shape for name, weight in self._trained.items()}
        buffers = dict(module.named_buffers())
        distinct = dict(module.named_parameters()) | buffers
        self._others = [name for name in module.state_dict() if name in distinct and name not in self._shapes]
        self._buffers = [name for name in self._others if name in buffers]
        self.size = sum(shape.numel() for shape in self._shapes.values())
        self._state_at_first: State = {}  # once the module shows the state instead
        self._last_split: tuple[Tensor, State] | None = None

    @property
    def train(self) -> InMode:
        return InMode(self, True)

    @property
    def eval(self) -> InMode:
        return InMode(self, False)

    @property
    def buffer_keys(self) -> list[str]:
        """The entries of the state that a call may change in place."""
        return [f"{self.name}.{name}" for name in self._buffers]

    @property
    def gradient_key(self) -> str:
        return f"the gradient of {self.name}"

    def with_gradient(self, state: State, gradient: Tensor) -> State:
        """How an optimiser shows the flat gradient to `log.norms` and `log.histograms`, if they are on."""
        return state | {self.gradient_key: gradient} if self.gradient_key in state else state

    def with_spare_buffers(self, state: State) -> State:
        return state | {key: state[key].clone() for key in self.buffer_keys}

    def spare(self, state: State) -> State:
        """The state for a call that must change nothing, whatever the module does to its buffers and weights."""
        return self.with_spare_buffers(state) | {self.name: state[self.name].clone()}

    def initial_state(self) -> State:
        tensors = self._state_at_first or self.module.state_dict()
        flat = torch.cat([tensors[name].reshape(-1) for name in self._shapes] or [torch.zeros(0)])
        return {self.name: flat} | {f"{self.name}.{name}": tensors[name].clone() for name in self._others}

    def show(self, state: State) -> None:
        """Let the module be called, inspected and saved as any other, by pointing its tensors at the state's memory."""
        if not self._state_at_first:
            self._state_at_first, tensors = self.module.state_dict(), self.module.state_dict(keep_vars=True)
            for name, view in self.views(state).items():
                tensors[name].data = view

    def split(self, flat: Tensor) -> State:
        """Views of a flat vector, in the shapes of the trainable weights.

        Autograd is not told that they are views, or it would forbid a module to clamp its weight in place.
        """
        pieces = flat.unsafe_split_with_sizes([shape.numel() for shape in self._shapes.values()])
        shaped = map(torch.ops.aten._unsafe_view.default, pieces, self._shapes.values())
        return dict(zip(self._shapes, shaped, strict=True))

    def views(self, state: State) -> State:
        return self.split(state[self.name]) | {name: state[f"{self.name}.{name}"] for name in self._others}

    def with_weights(self, state: State, weights: State) -> State:
        """The state with these in place of the trainable weights, which are named as `split` names them."""
        return state | {
            self.name: torch.cat([weights[name].detach().reshape(-1) for name in self._shapes]).requires_grad_()
        }

    def sections(self) -> dict[str, dict[str, int]]:
        return {self.name: {f"{self.name}.{name}": shape.numel() for name, shape in self._shapes.items()}}

    def __call__(self, state: State, *arguments: Any) -> Any:
        return InMode(self, None)(state, *arguments)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return getattr(InMode(self, None), method)

    def _run(self, method: str, training: bool | None, state: State, *arguments: Any) -> Any:
        flat = state[self.name]
        learning = torch.is_grad_enabled() and flat.requires_grad
        weights = self._hooked_split(flat) if learning else self.split(flat)
        weights = weights | {name: state[f"{self.name}.{name}"] for name in self._others}
        # The module gets copies of its buffers, which it may change or replace while autograd holds on to them.
        weights |= {name: weights[name].clone() for name in self._buffers}
        named = {f"module.{name}": weight for name, weight in weights.items()}
        self._set_mode(learning if training is None else training)
        try:
            result = functional_call(self._caller, named, (method, *arguments))  # what is assigned ends up in `named`
        finally:
            self._set_mode(False)
        for name in self._buffers:
            self._keep_buffer(name, state[f"{self.name}.{name}"], named[f"module.{name}"])
        for name in self._shapes:
            if weights[name].untyped_storage() is not flat.untyped_storage():  # as after `weight.data = …`
                weights[name].data = self.split(flat.data)[name].copy_(weights[name].data)
        return result

    def _set_mode(self, training: bool) -> None:
        if self.module.training != training:
            self.module.train(training)

    def name_of_own(self, tensor: Tensor) -> str | None:
        """If it is one of the module's own trainable weights, which training leaves as they began."""
        return next(
            (name for name, own in self._trained.items() if own.untyped_storage() is tensor.untyped_storage()), None
        )

    def ignored_edits(self, state: State) -> list[str]:
        """What has been done to the module, since it began to `show` the state, that does not reach training."""
        now = dict(self.module.named_parameters()) if self._state_at_first else self._trained
        memory = state[self.name].untyped_storage()
        frozen = [name for name in self._shapes if name in now and not now[name].requires_grad]
        replaced = [name for name in self._shapes if name not in now or now[name].untyped_storage() is not memory]
        edits = [
            f"Freezing {name} does not stop its training. Give it a hook that returns zeros" for name in frozen[:1]
        ]
        advice = "does not reach training. Change it in place, as with weight.data.copy_"
        return edits + [f"Replacing {name} or its .data {advice}" for name in replaced[:1] if self._state_at_first]

    def _hooked_split(self, flat: Tensor) -> State:
        """Calls with the same weights share one split, so that their gradients are gathered, and hooked, once."""
        if self._last_split is None or self._last_split[0] is not flat:
            self._last_split = flat, self.split(flat)
            for name, weight in self._trained.items():
                if weight._post_accumulate_grad_hooks:
                    raise RequestError(f"No .grad is ever set, so the hook on {name} would not run. Use register_hook.")
                for hook in (weight._backward_hooks or {}).values():
                    self._last_split[1][name].register_hook(hook)
        return self._last_split[1]

    def _keep_buffer(self, name: str, kept: Tensor, new: Tensor | None) -> None:
        if new is None or new.shape != kept.shape or not torch.can_cast(new.dtype, kept.dtype):
            found = None if new is None else f"{new.dtype} {tuple(new.shape)}"
            raise RequestError(
                f"The buffer {name} was registered as {kept.dtype} {tuple(kept.shape)}, and is assigned {found}. "
                "Register it with the type and shape that it keeps."
            )
        kept.copy_(new.detach())

    def borrow(self, state: State, lender: "Network", prefix: str) -> State:
        """Copy the lender's weights under `prefix`, such as a shared encoder's, over this network's frozen ones."""
        theirs = lender.views(state)
        names = [name for name in self._others if name.startswith(prefix)]
        return self.with_spare_buffers(state | {f"{self.name}.{name}": theirs[name].detach() for name in names})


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
        return self.with_spare_buffers(state | {self.name: blended} | copied)


def sharing_encoder(actor: nn.Module, critic: nn.Module) -> nn.Module:
    """Give `actor` a frozen copy of the critic's encoder, for `Network.borrow` to keep up to date."""
    encoder = actor.get_submodule("encoder")
    encoder.load_state_dict(critic.get_submodule("encoder").state_dict())
    encoder.requires_grad_(False)
    return actor
