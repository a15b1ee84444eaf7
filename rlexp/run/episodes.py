"""What the training episodes returned."""

from collections import deque
from statistics import fmean

from rlexp.core.state import Stateful
from rlexp.core.transitions import Episode


class RecentEpisodes(Stateful):
    saved = ("_returns", "_lengths", "_successes", "_rollout_count", "_rollout_total")

    def __init__(self, window: int) -> None:
        self._returns: deque[float] = deque(maxlen=window)
        self._lengths: deque[int] = deque(maxlen=window)
        self._successes: deque[bool] = deque(maxlen=window)
        self._rollout_count, self._rollout_total = 0, 0.0

    def add(self, episode: Episode) -> None:
        self._returns.append(episode.reward)
        self._lengths.append(episode.length)
        if episode.success is not None:
            self._successes.append(episode.success)
        self._rollout_count += 1
        self._rollout_total += episode.reward

    @property
    def latest_return(self) -> float | None:
        return self._returns[-1] if self._returns else None

    def close_rollout(self) -> tuple[int, float | None]:
        """How many episodes finished in the rollout, and their mean return."""
        count, total = self._rollout_count, self._rollout_total
        self._rollout_count, self._rollout_total = 0, 0.0
        return count, total / count if count else None

    def metrics(self) -> dict[str, float]:
        windows = {"ep_rew_mean": self._returns, "ep_len_mean": self._lengths, "success_rate": self._successes}
        values = {f"rollout/{name}": fmean(window) for name, window in windows.items() if window}  # type: ignore[arg-type]
        return values | ({"rollout/ep_rew": self._returns[-1]} if self._returns else {})
