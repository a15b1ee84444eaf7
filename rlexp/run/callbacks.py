"""Hooks for the user's own code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from rlexp.core.transitions import Step

if TYPE_CHECKING:
    from rlexp.run.run import Run


class RolloutReport(NamedTuple):
    steps: int
    episodes: int
    mean_return: float | None  # None if no episode finished
    goes_on: bool


class Callback:
    """Override what you need. Any hook may call `run.stop(reason)` and `run.logger.record(key, value)`.

    A callback with `state_dict` and `load_state_dict` is saved in checkpoints.
    """

    def on_training_start(self, run: Run) -> None:
        """Also called when a run is resumed."""

    def on_rollout_start(self, run: Run) -> None: ...

    def on_step(self, run: Run, step: Step) -> bool | None:
        """After each vector step. Returning False ends the run."""

    def on_rollout_end(self, run: Run, rollout: RolloutReport) -> None:
        """Before the updates that follow a rollout."""

    def on_epoch_end(self, run: Run, scores: Mapping[str, float]) -> None:
        """After each timed evaluation. The keys are `mean_reward` and the like."""

    def on_data_epoch_end(self, run: Run, epoch: int) -> None:
        """After each of cloning's passes over its data set, counted from 1."""

    def on_training_end(self, run: Run) -> None:
        """Before the final test."""
