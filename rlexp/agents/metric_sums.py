"""Metrics that updates add up on the device, and that the host reads only when it writes a row."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from rlexp.core.arrays import to_host
from rlexp.core.state import Tree
from rlexp.learners import State

_FIRST_BAD_STEP = "metrics.first_bad_step"


class MetricSums:
    """For each phase, a vector in the state: each metric's sum, how many were summed, and how many were applied."""

    def __init__(self, state: State, device: torch.device) -> None:
        self._state, self._device = state, device
        self._names: dict[str, list[str]] = {}
        self._applied_earlier: Counter[str] = Counter()  # by phase, before the sums were last cleared
        state[_FIRST_BAD_STEP] = torch.tensor(math.inf, dtype=torch.float64, device=device)

    def open(self, phase: str, metrics: Mapping[str, Tensor]) -> None:
        for name, value in metrics.items():
            assert value.ndim == 0, f"the metric {name} must be a scalar, and has shape {tuple(value.shape)}"
        if phase not in self._names:
            self._names[phase] = list(metrics)
            self._state[f"metrics.{phase}"] = torch.zeros(len(metrics) + 2, dtype=torch.float64, device=self._device)

    def sections(self) -> dict[str, dict[str, int]]:
        return {
            f"metrics.{phase}": {f"train/{name} ({phase})": 1 for name in (*names, "summed", "applied")}
            for phase, names in self._names.items()
        }

    def enter(
        self,
        state: State,
        phase: str,
        metrics: Mapping[str, Tensor],
        step: Tensor,
        skipped: Tensor | None,
        halted: Tensor | None,
    ) -> State:
        """The new entries after one update. It was `skipped` if an earlier one halted, and not applied if `halted`."""
        one = torch.ones((), device=self._device)
        applied = one if halted is None else 1 - halted.float()
        entry = torch.stack([*(metrics[name].detach().float() for name in self._names[phase]), one, applied])
        if skipped is not None:
            entry = torch.where(skipped, 0.0, entry)
        sums = state[f"metrics.{phase}"] + entry.double()
        bad_step = torch.where(sums.sum().abs() < math.inf, math.inf, step)
        return {f"metrics.{phase}": sums, _FIRST_BAD_STEP: state[_FIRST_BAD_STEP].minimum(bad_step)}

    def first_bad_step(self) -> int | None:
        step = to_host(self._state[_FIRST_BAD_STEP]).item()
        return None if math.isinf(step) else int(step)

    def sums(self) -> dict[str, dict[str, float]]:
        vectors = {phase: to_host(self._state[f"metrics.{phase}"]).tolist() for phase in self._names}
        return {
            phase: dict(zip([*names, "_summed", "_applied"], vectors[phase], strict=True))
            for phase, names in self._names.items()
        }

    def applied(self) -> dict[str, int]:
        """Optimiser steps that really happened, by phase."""
        return {phase: self._applied_earlier[phase] + int(sums["_applied"]) for phase, sums in self.sums().items()}

    def take_means(self) -> dict[str, float]:
        """Each metric's mean since the last call. One that was never computed is left out."""
        totals: dict[str, float] = defaultdict(float)
        counts: dict[str, float] = defaultdict(float)
        for phase, sums in self.sums().items():
            for name in self._names[phase]:
                totals[name] += sums[name]
                counts[name] += sums["_summed"]
            self._applied_earlier[phase] += int(sums["_applied"])
            self._state[f"metrics.{phase}"].zero_()
        return {name: total / counts[name] for name, total in totals.items() if counts[name]}

    def state_dict(self) -> Tree:
        return {"sums": self.sums(), "applied_earlier": dict(self._applied_earlier)}

    def load_state_dict(self, state: Tree) -> None:
        self._applied_earlier = Counter(state["applied_earlier"])
        for phase, sums in self.sums().items():
            values = [state["sums"].get(phase, {}).get(name, 0.0) for name in sums]
            self._state[f"metrics.{phase}"].copy_(torch.tensor(values, dtype=torch.float64))
