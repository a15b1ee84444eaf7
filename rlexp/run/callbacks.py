"""Hooks for the user's own code."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from rlexp.agents.policy import Policy
from rlexp.core.progress import Progress
from rlexp.core.state import Tree
from rlexp.core.transitions import Step
from rlexp.loggers import Logger

log = logging.getLogger(__name__)


class RunView(Protocol):
    """What a callback may use of the run."""

    progress: Progress
    logger: Logger
    folder: Path
    config: dict[str, Any]

    @property
    def policy(self) -> Policy: ...

    def stop(self, reason: str = "a callback") -> None: ...


class RolloutReport(NamedTuple):
    steps: int
    episodes: int
    mean_return: float | None  # None if no episode finished
    goes_on: bool


class Callback:
    """Override what you need. Any hook may call `run.stop(reason)` and `run.logger.record(key, value)`.

    A callback with `state_dict` and `load_state_dict` is saved in checkpoints.
    """

    def on_training_start(self, run: RunView) -> None:
        """Also called when a run is resumed."""

    def on_rollout_start(self, run: RunView) -> None: ...

    def on_step(self, run: RunView, step: Step) -> bool | None:
        """After each vector step. Returning False ends the run."""

    def on_rollout_end(self, run: RunView, rollout: RolloutReport) -> None:
        """Before the updates that follow a rollout."""

    def on_epoch_end(self, run: RunView, scores: Mapping[str, float]) -> None:
        """After each timed evaluation. The keys are `mean_reward` and the like."""

    def on_data_epoch_end(self, run: RunView, epoch: int) -> None:
        """After each of cloning's passes over its data set, counted from 1."""

    def on_training_end(self, run: RunView) -> None:
        """Before the final test."""


def warn_of_idle_hooks(callbacks: Sequence[Callback]) -> None:
    """Stable-Baselines3's begin with an underscore."""
    hooks = [name for name in vars(Callback) if name.startswith("on_")]
    for kind in map(type, callbacks):
        for name in (name for name in dir(kind) if name.startswith(("on_", "_on_")) and name not in hooks):
            meant = get_close_matches(name, hooks, 1, 0.8)
            if meant and getattr(kind, meant[0]) is getattr(Callback, meant[0]):
                log.warning(f"{kind.__name__}.{name} is no hook of rlexp's, and is never called. Name it {meant[0]}.")


def warn_of_lost_states(callbacks: Sequence[Callback]) -> None:
    for callback in _stateful(callbacks).values():
        if not hasattr(callback, "load_state_dict"):
            log.warning(
                f"{type(callback).__name__} has a state_dict and no load_state_dict, so this run cannot be "
                "resumed with it. Add that method."
            )


def states_of(callbacks: Sequence[Callback], steps: int) -> Tree:
    """A callback may have no state until a later hook, which is no reason to lose the run's."""
    states = {}
    for name, callback in _stateful(callbacks).items():
        try:
            states[name] = callback.state_dict()
        except Exception as error:
            log.warning(
                f"{type(callback).__name__}.state_dict raised {error!r} at step {steps:,}. While it does, checkpoints "
                "leave that callback out, and a resume starts it afresh. Give it its state in __init__ or "
                "on_training_start."
            )
    return states


def load_states(callbacks: Sequence[Callback], states: Tree) -> None:
    for name, callback in _stateful(callbacks).items():
        if name in states:
            callback.load_state_dict(states[name])


def _stateful(callbacks: Sequence[Callback]) -> dict[str, Any]:
    """Numbered within each class, so that one added or removed on a resume does not take another's state."""
    named: dict[str, Any] = {}
    for callback in callbacks:
        if hasattr(callback, "state_dict"):
            names = (f"{type(callback).__name__}.{i}" for i in itertools.count())
            named[next(name for name in names if name not in named)] = callback
    return named
