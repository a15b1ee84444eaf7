"""What an update rule is, as the agents and engines see it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.core.errors import RequestError
from rlexp.core.schedules import Schedule
from rlexp.core.streams import Noise
from rlexp.core.transitions import Column, Step, Transitions
from rlexp.learners.parts import Network, Part, State, Target


class Update(NamedTuple):
    state: State
    metrics: Mapping[str, Tensor]  # scalars, logged as train/<name>: their mean since the last row
    errors: Tensor | None = None  # (B,) how wrong each row was, for prioritised replay
    halt: Tensor | None = None  # a flag that discards this update and the rest of those on this rollout


class PartOwner:
    """Names each part after the attribute that holds it."""

    part_prefix: ClassVar[str] = ""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Part) and not value.name:
            value.name = self.part_prefix + name
        super().__setattr__(name, value)

    @property
    def parts(self) -> dict[str, Part]:
        return {part.name: part for part in vars(self).values() if isinstance(part, Part)}


class Learner(PartOwner):
    """A set of parts, held as attributes, and `update`: a function of tensors with fixed shapes.

    `update` is captured once if it reads no tensor's value, and if whatever changes between updates comes from the
    state, the batch, the inputs or PyTorch's random functions. Otherwise it runs eagerly.
    """

    acts_with: ClassVar[str] = "actor"
    """The attribute that holds the `Network` of a `PolicyNetwork`."""

    phases: tuple[str, ...] = ("update",)
    """The kinds of update. The host picks one with `phase`, and each is captured separately."""

    schedules: Mapping[str, Schedule] = {}
    """Values that reach `update` in `inputs`, and are logged as train/<name>."""

    columns: Mapping[str, Column] = {}
    """Extra columns, which `annotate` or `finish_piece` fill and `batch.extras` holds."""

    exploration_parts: tuple[str, ...] = ()
    """The parts that go back to their first values when an environment asks for fresh exploration."""

    dataset_use: ClassVar[Literal["none", "actions", "transitions"]] = "none"
    """What it can learn from a data set. With `transitions` its `update` must also take the phase `clone`."""

    takes_masks: ClassVar[bool] = False
    """Whether its losses and targets keep to the actions that each observation's mask allows."""

    takes_memory: ClassVar[bool] = False
    """Whether it only hands `batch.obs` and `batch.next_obs` to its networks, for they are then sequences."""

    needs_next_action = False
    needs_next_obs = False  # whether a `RolloutBatch` has `next_obs`, `reward` and `terminated`
    motivation: Any = None  # the `Motivation` that `algo.intrinsic_reward` adds
    one_step_only: str | None = None  # the reason why n-step returns would be wrong, if they would
    host_only = False  # whether `update` is ordinary Python that no engine can capture
    refresh_interval = 0  # environment steps between calls of `refresh`

    @classmethod
    def declares(cls, flag: str) -> bool:
        """`takes_masks` and `takes_memory` speak of an `update`, so a subclass with its own must set them anew."""
        own = next(vars(kind) for kind in cls.__mro__ if flag in vars(kind) or "update" in vars(kind))
        return bool(own.get(flag))

    @property
    def networks(self) -> dict[str, Network]:
        """The networks that are trained, which leaves out target copies."""
        parts = self.parts.items()
        return {name: part for name, part in parts if isinstance(part, Network) and not isinstance(part, Target)}

    def initial_state(self, device: torch.device) -> State:
        state = {key: value for part in self.parts.values() for key, value in part.initial_state().items()}
        for network in self.networks.values():
            network.module.to(device)
        return {key: value.to(device) for key, value in state.items()}

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        """Random tensors that reach `update` in `inputs`."""
        return {}

    def phase(self, updates_done: int) -> str:
        return self.phases[0]

    def counter(self, phase: str) -> str:
        """The metric that counts updates of this phase."""
        return "n_updates"

    def update(self, state: State, batch: Any, inputs: Mapping[str, Tensor], phase: str) -> Update:
        """`batch` is a `ReplayBatch` under an off-policy agent, and a `RolloutBatch` under an on-policy one."""
        raise NotImplementedError

    def refresh(self, state: State) -> State:
        return state

    tracks_steps = False

    def track(self, state: State, step: Mapping[str, Tensor]) -> State:
        """If `tracks_steps` is set: learn from each vector step as it is collected."""
        return state

    def report(self, state: State) -> Mapping[str, Tensor]:
        """Scalars that are logged as they are now, and not as a mean."""
        return {}

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        """What the means of its latest metrics show to be wrong. The same words are said once in a run."""
        return []

    def annotate(self, step: Step, action: np.ndarray) -> Mapping[str, np.ndarray]:
        """Values of the extra columns for one vector step."""
        return {}

    def finish_piece(self, piece: Transitions) -> Transitions:
        """Transform the part of an episode that lies in one rollout, before it is stored or learned from."""
        return piece

    def refusal(self, reason: str, remedy: str) -> RequestError:
        return RequestError(f"{type(self).__name__} {reason}. {remedy}")

    def require_no_shared_encoder(self, shared: bool) -> None:
        if shared:
            raise self.refusal("keeps its networks apart", "Set algo.share_encoder=false.")


class OnPolicyLearner(Learner):
    uses_advantages: ClassVar[bool] = True  # False if it learns from `batch.returns` alone

    def assess(self, state: State, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """V(s) and log π(a|s), before the rollout is learned from."""
        raise NotImplementedError
