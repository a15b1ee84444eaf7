"""The latest steps of every environment, for on-policy methods."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from rlexp.buffers.placement import require_host_memory
from rlexp.buffers.table import Layout
from rlexp.core.arrays import Array, to_host, write, write_later, zeros
from rlexp.core.errors import RunError
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.transitions import Transitions


class Rollout(Stateful):
    """Arrays of shape (steps, environments, …), filled one vector step at a time."""

    saved = Saved(filled="filled", ahead="_ahead")
    newer = ("ahead",)

    def __init__(self, layout: Layout, n_steps: int, n_envs: int) -> None:
        self.n_steps, self.n_envs, self.device = n_steps, n_envs, layout.collected_on
        self.filled = 0
        self._ahead = np.zeros(n_envs, np.int64)  # each environment's steps beyond `filled`
        require_host_memory(2 * n_steps * n_envs * layout.row_bytes)  # the rollout, and a flattened copy
        self.columns: dict[str, Array] = {
            name: zeros((n_steps, n_envs, *kind.shape), kind.dtype, self.device)
            for name, kind in layout.columns.items()
        }

    @property
    def size(self) -> int:
        return self.filled * self.n_envs

    @property
    def full(self) -> bool:
        return self.filled == self.n_steps

    def reset(self) -> None:
        self.filled = self._ahead[:] = 0

    def add(self, rows: Mapping[str, np.ndarray]) -> None:
        """Copy in one row for each environment."""
        if self.full:
            raise RunError("The rollout is full. Read it and reset it before adding more.")
        if self.device is None:
            for name, values in rows.items():
                self.columns[name][self.filled] = values
        else:
            for name, values in rows.items():
                write_later(self.columns[name][self.filled], slice(None), values)
        self.filled += 1

    def add_some(self, rows: Mapping[str, np.ndarray], envs: np.ndarray) -> None:
        """Copy in one row for each of `envs`. One that has all its steps already drops its row."""
        steps = self.filled + self._ahead[envs]
        fits = steps < self.n_steps
        for name, values in rows.items():
            self.columns[name][steps[fits], envs[fits]] = values[fits]
        self._ahead[envs[fits]] += 1
        if self._ahead.all():
            self.filled += 1
            self._ahead -= 1

    def extend(self, rows: Mapping[str, np.ndarray]) -> None:
        """Copy in whole vector steps, one after another."""
        for start in range(0, len(rows["reward"]), self.n_envs):
            self.add({name: values[start : start + self.n_envs] for name, values in rows.items()})

    def cut_short(self, env_indices: list[int]) -> None:
        """Mark these environments' newest steps as truncated, so that no sum runs on into another episode."""
        for env in env_indices:
            if steps := self.filled + self._ahead[env]:
                self.columns["truncated"][steps - 1, env] = 1.0

    def flatten(self) -> Transitions:
        """A copy with step t of environment e at row e·steps + t."""
        if not self.full:
            raise RunError(f"The rollout has {self.filled} of its {self.n_steps} steps, and cannot be read yet.")
        return Transitions(
            (name, to_host(column).swapaxes(0, 1).copy().reshape(self.size, *column.shape[2:]))
            for name, column in self.columns.items()
        )

    def replace(self, rows: Transitions) -> None:
        """With rows in the order that `flatten` gives."""
        for name, column in self.columns.items():
            write(column, ..., rows[name].reshape(self.n_envs, self.n_steps, *column.shape[2:]).swapaxes(0, 1))

    def state_dict(self) -> Tree:
        ahead = np.arange(self.filled + self._ahead.max())[:, None] >= self.filled + self._ahead
        columns = {name: to_host(rows[: len(ahead)]) for name, rows in self.columns.items()}
        for rows in columns.values():
            rows[ahead] = 0  # what is left of an earlier rollout
        return super().state_dict() | {"columns": columns}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        for name, rows in state["columns"].items():
            write(self.columns[name], slice(len(rows)), rows)


def generalised_advantages(steps: Mapping[str, Tensor], gamma: float, gae_lambda: float) -> Tensor:
    """Schulman et al. (2016), from columns of shape (steps, environments).

    `next_value` is V of each row's true successor. Only termination removes the bootstrap, and either kind of
    ending stops the sum.
    """
    total = (steps["reward"] + gamma * (1 - steps["terminated"]) * steps["next_value"] - steps["value"]).double()
    carry = (gamma * gae_lambda * (1 - steps["terminated"].maximum(steps["truncated"]))).double()
    return discounted_sums(total, carry).float()


def discounted_sums(total: Tensor, carry: Tensor) -> Tensor:
    """Along the first axis, sumₜ = totalₜ + carryₜ·sumₜ₊₁, in a logarithmic number of operations."""
    span = 1
    while span < len(total):  # each step's sum covers `span` steps, and takes in the sum that follows it
        total = torch.cat([total[:-span] + carry[:-span] * total[span:], total[-span:]])
        carry, span = torch.cat([carry[:-span] * carry[span:], carry[-span:]]), 2 * span
    return total


def advantages(
    rows: Transitions, value: np.ndarray, next_value: np.ndarray, n_envs: int, gamma: float, gae_lambda: float
) -> np.ndarray:
    """The same for a flattened rollout."""
    columns = {name: rows[name] for name in ("reward", "terminated", "truncated")}
    columns |= {"value": value, "next_value": next_value}
    steps = {name: torch.from_numpy(column).reshape(n_envs, -1).T for name, column in columns.items()}
    return generalised_advantages(steps, gamma, gae_lambda).T.flatten().numpy()


def explained_variance(returns: np.ndarray, value: np.ndarray) -> float | None:
    """1 − Var(G − V)/Var(G), or None if the returns do not vary."""
    spread = float(returns.var(dtype=np.float64))
    return 1 - float((returns - value).var(dtype=np.float64)) / spread if spread > 0 else None
