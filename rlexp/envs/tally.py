"""Counting the episodes of a batch of environments, as a tensor function, and reading the result on the host."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.core.errors import BadEnvValueError
from rlexp.core.masks import EMPTY
from rlexp.core.transitions import Episode
from rlexp.envs.batches import UNUSABLE, described
from rlexp.envs.runner import VIOLATION

SUCCESS = "is_success"
BAD_MASK = f"{EMPTY}, or that has values other than 0 and 1"
_FAULTS = (
    "the policy chose an action with NaN or infinity in it for environment {}",
    "environment {} gave a reward that is NaN or infinite",
    f"environment {{}} gave {UNUSABLE}",
    "environment {} has NaN or infinity in its info, under a key that is logged",
    f"environment {{}} gave {BAD_MASK}",
)
_JOINS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "sum": lambda so_far, value, length: so_far + value,
    "last": lambda so_far, value, length: value,
    "mean": lambda so_far, value, length: so_far + (value - so_far) / length,
    "min": lambda so_far, value, length: so_far.minimum(value),
    "max": lambda so_far, value, length: so_far.maximum(value),
}


class Tally:
    """A tally is float64 (n, columns): each episode's length, its return, and a figure for each key of the info.

    A report is a step's tally with 0 for the length where the episode goes on, and a fault's number, negated, where
    something was wrong. So the host need read nothing else, and can read many steps at once.
    """

    def __init__(self, reductions: Mapping[str, str], info: Mapping[str, Any], n: int) -> None:
        """`info` is that of any step."""
        for key in reductions.keys() - info.keys():
            raise BadEnvValueError(
                f"the environment's info has no {key}, which env.info_keys names "
                f"(it has {', '.join(info) or 'no keys'})"
            )
        self._figures = {**reductions, **({VIOLATION: reductions.get(VIOLATION, "sum")} if VIOLATION in info else {})}
        self._columns = [*self._figures.items(), *([(SUCCESS, "last")] if SUCCESS in info else [])]
        self._n, self.shape = n, (n, 2 + len(self._columns))
        for key, _ in self._columns:
            if info[key].numel() != n and key != VIOLATION:  # a violation may have a count for each constraint
                raise BadEnvValueError(f"the info's {key} is {described(info[key])}, not a number for each environment")

    def after_step(self, tally: Tensor, reward: Tensor, info: Mapping[str, Tensor]) -> Tensor:
        length, total, *figures = tally.unbind(1)
        columns = [length := length + 1, total + reward]
        for (key, how), so_far in zip(self._columns, figures, strict=True):
            value = info[key].reshape(self._n, -1).double().sum(1)
            columns.append(torch.where(length == 1, value, _JOINS[how](so_far, value, length)))
        return torch.stack(columns, 1)

    def report(
        self, tally: Tensor, ended: Tensor, action: Tensor, reward: Tensor, bad_obs: Tensor, bad_mask: Tensor | None
    ) -> Tensor:
        ending, fine = tally[:, 0] * ended, torch.zeros_like(ended)
        bad_action = ~(action.abs() < math.inf).all(1) if action.is_floating_point() else fine
        bad_info = ~(tally[:, 2:].abs() < math.inf).all(1) if self._columns else fine
        faults = bad_action, ~(reward.abs() < math.inf), bad_obs, bad_info, fine if bad_mask is None else bad_mask
        for number, wrong in reversed(list(enumerate(faults, 1))):
            ending = torch.where(wrong, -number, ending)
        return torch.cat([ending[:, None], tally[:, 1:]], 1)

    def episodes(self, reports: np.ndarray) -> tuple[list[int], list[Episode]]:
        """From (steps, n, columns): the episodes that ended, and first the step at which each did. Raises `Fault`."""
        steps, envs = reports[:, :, 0].nonzero()
        if not len(steps):
            return [], []
        episodes, times = [], steps.tolist()
        for step, env, (length, total, *values) in zip(
            times, envs.tolist(), reports[steps, envs].tolist(), strict=True
        ):
            if length < 0:
                raise Fault(_FAULTS[-1 - int(length)].format(env), step, by_policy=length == -1)
            success = bool(values.pop()) if len(values) > len(self._figures) else None
            episodes.append(Episode(env, total, int(length), success, dict(zip(self._figures, values, strict=True))))
        return times, episodes


class Fault(BadEnvValueError):
    def __init__(self, message: str, step: int = 0, by_policy: bool = False) -> None:
        """`step` counts among the reports that were read together."""
        super().__init__(message)
        self.step, self.by_policy = step, by_policy
