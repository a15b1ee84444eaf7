"""Running statistics that bring observations and rewards to a unit scale."""

import math
from collections.abc import Mapping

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
    limit = LIMIT
    running: tuple[str, ...] = ("returns",)  # the attributes that `advanced` takes and gives, beside the moments

    def __init__(self, n_envs: int, gamma: float) -> None:
        self.moments, self.returns, self.gamma = Moments(1), np.zeros(n_envs), gamma

    def advanced(self, running: Mapping[str, Array], reward: Array, goes_on: Array) -> tuple[Array, dict[str, Array]]:
        """The returns that the moments take in, and what is carried on. A collector calls it with tensors."""
        returns = self.gamma * running["returns"] + reward
        return returns, {"returns": returns * goes_on}

    def scale_from(self, variance: Array, running: Mapping[str, Array]) -> Array:
        return scale_for(variance)

    @property
    def scale(self) -> float:
        return self.scale_from(self.moments.variance, vars(self)).item()

    def see(self, step: Step) -> None:
        running, rows = {name: getattr(self, name) for name in self.running}, ... if step.envs is None else step.envs
        goes_on = step.terminated + step.truncated == 0
        returns, carried = self.advanced(running | {"returns": self.returns[rows]}, step.reward, goes_on)
        self.moments.add(returns[:, None])
        for name, value in carried.items():
            running[name][rows if name == "returns" else ...] = value

    def restart(self, env_indices: list[int]) -> None:
        self.returns[env_indices] = 0.0

    def __call__(self, reward: np.ndarray) -> np.ndarray:
        return standardise(reward, 0.0, self.scale, self.limit)


class BoundedReturns(RewardNormalizer):
    """FlashSAC's scale: also small enough that no return so far lies beyond ±`bound`. Nothing is clipped.

    As in its authors' code, a return starts afresh with an episode's last reward, and not after it.
    """

    saved = Saved(largest="largest")
    limit, running = math.inf, ("returns", "largest")

    def __init__(self, n_envs: int, gamma: float, bound: float) -> None:
        super().__init__(n_envs, gamma)
        self.largest, self._bound = np.zeros(1), bound

    def advanced(self, running: Mapping[str, Array], reward: Array, goes_on: Array) -> tuple[Array, dict[str, Array]]:
        returns = self.gamma * running["returns"] * goes_on + reward
        largest = namespace(returns).maximum(running["largest"], abs(returns).max())
        return returns, {"returns": returns, "largest": largest}

    def scale_from(self, variance: Array, running: Mapping[str, Array]) -> Array:
        xp = namespace(variance)
        return 1 / xp.maximum(xp.sqrt(variance + 1e-8), running["largest"] / self._bound)
