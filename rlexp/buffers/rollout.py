"""The latest steps of every environment, for on-policy methods."""

from collections.abc import Mapping

import numpy as np

from rlexp.buffers.placement import require_host_memory
from rlexp.buffers.table import Layout
from rlexp.core.errors import RunError
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.transitions import Transitions


class Rollout(Stateful):
    """Arrays of shape (steps, environments, …), filled one vector step at a time."""

    saved = Saved(filled="filled")

    def __init__(self, layout: Layout, n_steps: int, n_envs: int) -> None:
        self.n_steps, self.n_envs = n_steps, n_envs
        self.filled = 0
        require_host_memory(2 * n_steps * n_envs * layout.row_bytes)  # the rollout, and its flattened copy
        self._columns: dict[str, np.ndarray] = {
            name: np.zeros((n_steps, n_envs, *column.shape), column.dtype) for name, column in layout.columns.items()
        }

    @property
    def size(self) -> int:
        return self.filled * self.n_envs

    @property
    def full(self) -> bool:
        return self.filled == self.n_steps

    def reset(self) -> None:
        self.filled = 0

    def add(self, rows: Mapping[str, np.ndarray]) -> None:
        """Copy in one row for each environment."""
        if self.full:
            raise RunError("The rollout is full. Read it and reset it before adding more.")
        for name, values in rows.items():
            self._columns[name][self.filled] = values
        self.filled += 1

    def extend(self, rows: Mapping[str, np.ndarray]) -> None:
        """Copy in whole vector steps, one after another."""
        for start in range(0, len(rows["reward"]), self.n_envs):
            self.add({name: values[start : start + self.n_envs] for name, values in rows.items()})

    def cut_short(self, env_indices: list[int]) -> None:
        """Mark these environments' newest steps as truncated, so that no sum runs on into another episode."""
        if self.filled:
            self._columns["truncated"][self.filled - 1, env_indices] = 1.0

    def flatten(self) -> Transitions:
        """A copy with step t of environment e at row e·steps + t."""
        if not self.full:
            raise RunError(f"The rollout has {self.filled} of its {self.n_steps} steps, and cannot be read yet.")
        return Transitions(
            (name, column.swapaxes(0, 1).copy().reshape(self.size, *column.shape[2:]))
            for name, column in self._columns.items()
        )

    def state_dict(self) -> Tree:
        return super().state_dict() | {"columns": {name: rows[: self.filled] for name, rows in self._columns.items()}}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        for name, rows in state["columns"].items():
            self._columns[name][: self.filled] = rows


def advantages(
    rows: Transitions, value: np.ndarray, next_value: np.ndarray, n_envs: int, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al., 2016) for a flattened rollout.

    `next_value` is V of each row's true successor. Only termination removes the bootstrap, and either kind of
    ending stops the sum.
    """
    errors = rows["reward"] + gamma * (1 - rows["terminated"]) * next_value - value
    carry = gamma * gae_lambda * (1 - np.maximum(rows["terminated"], rows["truncated"]))
    carry.reshape(n_envs, -1)[:, -1] = 0  # nothing lies beyond an environment's last step
    result, following = [], 0.0
    for error, weight in zip(errors[::-1].tolist(), carry[::-1].tolist(), strict=True):
        following = error + weight * following
        result.append(following)
    return np.array(result[::-1], np.float32)


def explained_variance(returns: np.ndarray, value: np.ndarray) -> float | None:
    """1 − Var(G − V)/Var(G), or None if the returns do not vary."""
    spread = float(returns.var(dtype=np.float64))
    return 1 - float((returns - value).var(dtype=np.float64)) / spread if spread > 0 else None
