"""What the training episodes returned."""

from collections import deque
from collections.abc import Collection, Mapping
from statistics import fmean

from rlexp.core.state import Saved, Stateful
from rlexp.core.transitions import Episode
from rlexp.envs.runner import VIOLATION


def mean_figures(episodes: Collection[Mapping[str, float]]) -> dict[str, float]:
    """Each figure's mean over the episodes that have it. One that reports no violation had none."""
    names = dict.fromkeys(name for figures in episodes for name in figures)
    return {
        name: fmean(figures.get(name, 0.0) for figures in episodes if name in figures or name == VIOLATION)
        for name in names
    }


class RecentEpisodes(Stateful):
    saved = Saved(
        returns="_returns",
        lengths="_lengths",
        successes="_successes",
        rollout_count="_rollout_count",
        rollout_total="_rollout_total",
        figures="_figures",
    )
    newer = ("figures",)

    def __init__(self, window: int) -> None:
        self._returns: deque[float] = deque(maxlen=window)
        self._lengths: deque[int] = deque(maxlen=window)
        self._successes: deque[bool] = deque(maxlen=window)
        self._figures: deque[dict[str, float]] = deque(maxlen=window)
        self._rollout_count, self._rollout_total = 0, 0.0

    def add(self, episode: Episode) -> None:
        self._returns.append(episode.reward)
        self._lengths.append(episode.length)
        if episode.success is not None:
            self._successes.append(episode.success)
        if episode.figures or self._figures:
            self._figures.append(dict(episode.figures))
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
        values = {f"rollout/{name}": mean for name, mean in mean_figures(self._figures).items()}
        values |= {f"rollout/{name}": fmean(window) for name, window in windows.items() if window}  # type: ignore[arg-type]
        return values | ({"rollout/ep_rew": self._returns[-1]} if self._returns else {})
