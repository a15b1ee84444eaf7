"""Where the time goes, summed over every process that has worked on the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from rlexp.core.state import Tree


class Clock:
    def __init__(self, began: float) -> None:
        """`began` is when this process, or this call, started on the run."""
        self._began = began
        self._earlier = dict.fromkeys(("total", "setup", "train", "update", "eval", "checkpoint"), 0.0)
        self._spent = dict.fromkeys(("update", "eval", "test", "checkpoint"), 0.0)
        self._loop_began: float | None = None
        self._loop_ended: float | None = None
        self._first_step = self._rollouts = self._rollouts_with_updates = 0
        self._offline = self._offline_update = 0.0

    def start_loop(self, steps: int) -> None:
        self._loop_began, self._first_step = perf_counter(), steps

    def end_loop(self) -> None:
        self._loop_ended = self._loop_ended or perf_counter()

    @contextmanager
    def timing(self, kind: str) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        finally:
            self._spent[kind] += perf_counter() - began

    def note_updates(self, seconds: float, any_happened: bool, rollouts: int = 1) -> None:
        self._rollouts += rollouts
        if any_happened:
            self._spent["update"] += seconds
            self._rollouts_with_updates += rollouts

    def note_late_updates(self, seconds: float) -> None:
        """A GPU works on a rollout's updates after the call that asked for them has returned."""
        self._spent["update"] += seconds

    def note_offline_update(self, seconds: float) -> None:
        """These come before the first step, and play no part in the speed of steps."""
        self._spent["update"] += seconds
        self._offline, self._offline_update = self._training_now(), self._spent["update"]

    def _training_now(self) -> float:
        if self._loop_began is None:
            return 0.0
        return (self._loop_ended or perf_counter()) - self._loop_began - self._spent["eval"]

    @property
    def training(self) -> float:
        """The loop's wall time less evaluation."""
        return self._earlier["train"] + self._training_now()

    @property
    def elapsed(self) -> float:
        return self._earlier["total"] + perf_counter() - self._began

    @property
    def running(self) -> float:
        """Training and evaluation. Leaving set-up out means that each resume makes progress, however slow it starts."""
        return self.training + self._earlier["eval"] + self._spent["eval"]

    def speed(self, steps: int) -> float:
        """Steps per second in this process."""
        return (steps - self._first_step) / max(self._training_now() - self._offline, 1e-9)

    def seconds(self) -> dict[str, float]:
        now = {
            "total": perf_counter() - self._began,
            "setup": (self._loop_began or perf_counter()) - self._began,
            "train": self._training_now(),
            "update": self._spent["update"],
            "eval": self._spent["eval"] + self._spent["test"],
            "checkpoint": self._spent["checkpoint"],
        }
        total = {kind: self._earlier[kind] + seconds for kind, seconds in now.items()}
        return total | {"collect": max(0.0, total["train"] - total["update"])}

    def metrics(self, steps: int) -> dict[str, float]:
        """The means are seconds for each rollout."""
        values = {"time_elapsed": self.elapsed} | ({"fps": self.speed(steps)} if steps > self._first_step else {})
        updating = self._spent["update"] - self._offline_update
        if self._rollouts:
            values["collect_mean"] = (self._training_now() - self._offline - updating) / self._rollouts
        if self._rollouts_with_updates:
            values["update_mean"] = updating / self._rollouts_with_updates
            values["collect_to_update_ratio"] = values["collect_mean"] / max(values["update_mean"], 1e-9)
        return {f"time/{name}": value for name, value in values.items()}

    def state_dict(self) -> Tree:
        return self.seconds()

    def load_state_dict(self, state: Tree) -> None:
        self._earlier = {kind: state[kind] for kind in self._earlier}
