"""The run's counters, and cadences that fire on them."""

import math

from rlexp.core.state import Saved, Stateful


class Progress(Stateful):
    """How far the run has come. `horizon` is the budget at the first start, so schedules never move."""

    saved = Saved(steps="steps", episodes="episodes", offline_updates="offline_updates")
    newer = ("offline_updates",)

    def __init__(self, horizon: int) -> None:
        self.steps = 0
        self.episodes = 0
        self.horizon = horizon
        self.offline_updates = 0  # those on a data set, which come before the first step
        self.offline_total = 0  # set by an agent that has any

    @property
    def offline(self) -> bool:
        return self.offline_total > 0 and self.steps == 0

    @property
    def remaining(self) -> float:
        """The fraction of training left: 1 at the start, 0 at the horizon and beyond."""
        return self.remaining_at(self.steps)

    def remaining_at(self, steps: int) -> float:
        if steps < self.horizon:
            return 1.0 - steps / self.horizon
        return 1.0 - self.offline_updates / self.offline_total if self.offline else 0.0


class Every(Stateful):
    """Fires when a counter reaches or passes the next multiple of `interval`; never if that is 0 or None.

    A remainder test would miss marks, since with several environments the counter moves in jumps.
    """

    saved = Saved(fired_at="_fired_at")

    def __init__(self, interval: float | None) -> None:
        self.interval = interval or 0
        self._fired_at: float = 0

    @property
    def next_mark(self) -> float:
        return (self._fired_at // self.interval + 1) * self.interval if self.interval else math.inf

    def due(self, count: float) -> bool:
        if not self.interval:
            self._fired_at = count
        elif count // self.interval > self._fired_at // self.interval:
            self._fired_at = count
            return True
        return False

    def all_due(self, first: int, stride: int, calls: int) -> list[int]:
        """As so many calls of `due`, with counts that rise by `stride`: the numbers of those that would fire."""
        fired: list[int] = []
        last = first + stride * (calls - 1)
        while self.next_mark <= last:
            fired.append(max(0, math.ceil((self.next_mark - first) / stride)))
            self.due(first + stride * fired[-1])
        self.due(last)
        return fired
