"""Running statistics that bring observations and rewards to a unit scale."""

import numpy as np

from rlexp.core.arrays import Array, namespace
from rlexp.core.errors import RequestError
from rlexp.core.observations import ObservationCodec
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.transitions import Step

LIMIT = 10.0
"""Normalised values are clipped to ± this, as in Stable-Baselines3."""


def standardise(values: Array, shift: Array, scale: Array, limit: Array) -> Array:
    return ((values - shift) * scale).clip(-limit, limit)


def with_rows(count: Array, mean: Array, variance: Array, rows: Array) -> tuple[Array, Array, Array]:
    """The count, mean and variance of everything so far and of `rows`."""
    n, offsets = len(rows), rows - mean
    count = count + n
    shift = offsets.sum(0) / count
    return count, mean + shift, variance + ((offsets * (offsets - shift)).sum(0) - n * variance) / count


def scale_for(variance: Array) -> Array:
    return 1 / namespace(variance).sqrt(variance + 1e-8)


class Moments(Stateful):
    saved = Saved(count="count", mean="mean", variance="variance")

    def __init__(self, width: int) -> None:
        self.count = 1e-4  # a faint prior of mean 0 and variance 1
        self.mean, self.variance = np.zeros(width), np.ones(width)

    def add(self, rows: np.ndarray) -> None:
        self.count, self.mean[:], self.variance[:] = with_rows(self.count, self.mean, self.variance, rows)

    @property
    def scale(self) -> np.ndarray:
        return scale_for(self.variance)


class ObservationNormalizer(Stateful):
    """Standardises the continuous columns of observation rows, and leaves the discrete ones alone."""

    saved = Saved(moments="moments")

    def __init__(self, codec: ObservationCodec) -> None:
        if codec.dtype != np.float32:
            raise RequestError(
                f"env.normalize_obs needs observations with continuous values and no images, unlike {codec.space}. "
                "Set it to false; images are scaled anyway."
            )
        self.moments = Moments(codec.width)
        self._continuous = np.zeros(codec.width, bool)
        for field in codec.fields:
            self._continuous[field.columns] = field.kind == "vector"
        self.limit = np.where(self._continuous, LIMIT, np.inf).astype(np.float32)
        self.shift, self.scale = np.zeros(codec.width, np.float32), np.ones(codec.width, np.float32)

    def see(self, rows: np.ndarray) -> None:
        self.moments.add(rows)
        self._refresh()

    def _refresh(self) -> None:
        np.copyto(self.shift, self.moments.mean, where=self._continuous)
        np.copyto(self.scale, self.moments.scale, where=self._continuous)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return standardise(rows, self.shift, self.scale, self.limit)

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self._refresh()


class RewardNormalizer(Stateful):
    """Divides rewards by the spread of the discounted return."""

    saved = Saved(moments="moments", returns="returns")

    def __init__(self, n_envs: int, gamma: float) -> None:
        self.moments, self.returns, self.gamma = Moments(1), np.zeros(n_envs), gamma

    @property
    def scale(self) -> float:
        return self.moments.scale.item()

    def see(self, step: Step) -> None:
        returns = self.gamma * step.rows_of(self.returns) + step.reward
        self.returns[... if step.envs is None else step.envs] = returns
        self.moments.add(returns[:, None])
        self.restart([episode.env_index for episode in step.finished])

    def restart(self, env_indices: list[int]) -> None:
        self.returns[env_indices] = 0.0

    def __call__(self, reward: np.ndarray) -> np.ndarray:
        return standardise(reward, 0.0, self.scale, LIMIT)
