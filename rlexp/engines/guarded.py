"""A graph that goes on being checked while it runs, and gives way to plain PyTorch if it would differ."""

import logging
from collections.abc import Callable, Mapping
from time import perf_counter

import numpy as np

from rlexp.engines.guards.audit import Audit
from rlexp.engines.guards.rehearsal import Rehearsal
from rlexp.engines.guards.user_code import muted
from rlexp.engines.program import Program, Rows, Scan, scan_in_python

log = logging.getLogger(__name__)

_FIRST_AUDITS = 2  # an optimiser's first step starts from zeros, which would hide some faults
_QUICK_AUDIT = 0.025  # seconds. After a slower one, even the second waits until it can be afforded
_SPACING = 2
_SHARE_OF_TIME = 0.005


class AuditClock:
    """What the audits of all of an engine's graphs have cost."""

    def __init__(self) -> None:
        self.count, self.seconds, self._began = 0, 0.0, perf_counter()

    def can_afford(self, seconds: float) -> bool:
        return self.seconds + seconds <= _SHARE_OF_TIME * (perf_counter() - self._began)

    def note(self, seconds: float) -> None:
        self.count, self.seconds = self.count + 1, self.seconds + seconds


class GuardedProgram:
    """It is audited on its first runs, and then each time that their number has doubled, as time allows."""

    def __init__(
        self,
        graph: Program,
        eager: Program,
        audit: Audit,
        recorded: Rehearsal,
        rehearse: Callable[[], Rehearsal],
        clock: AuditClock,
        on_fault: Callable[[str], None],
        watch_everything: bool,
    ) -> None:
        """`on_fault` gets the reason, and raises or calls `go_eager`."""
        self.inputs, self.program, self._eager = graph.inputs, graph, eager
        self._audit, self._recorded, self._rehearse = audit, recorded, rehearse
        self._clock, self._on_fault = clock, on_fault
        self._watched = watch_everything or recorded.python.involves_user
        self._runs, self._cost = 0, 0.0
        self._due: float = 0  # the number of runs before the next audit

    def go_eager(self) -> None:
        self.program, self._watched, self._due = self._eager, False, np.inf

    def run(self) -> Mapping[str, np.ndarray]:
        if self._watched:
            self._look_for_changes()
        if self._runs >= self._due and self._takes_its_turn():
            return self._audited_run()
        self._runs += 1
        return self.program.run()

    def scan(self, length: int, rows: Rows, into: Rows) -> Scan:
        graph, fast = self.program, self.program.scan(length, rows, into)

        def runs(start: int, count: int) -> None:
            while count and self._runs >= self._due and self._takes_its_turn():
                scan_in_python(self, rows, into, start, 1)
                start, count = start + 1, count - 1
            if self._watched:
                self._look_for_changes()
            self._runs += count
            if self.program is not graph:
                scan_in_python(self.program, rows, into, start, count)
            elif count:
                fast(start, count)

        def free_runs() -> float:
            if self._watched:
                self._look_for_changes()
            needs_python = self.program is not graph or (self._runs >= self._due and self._takes_its_turn())
            return 0 if needs_python else self._due - self._runs

        def count_runs(start: int, count: int) -> None:
            self._runs += count

        scan = Scan(runs)
        scan.handover = fast.handover and fast.handover.after(count_runs)._replace(free_runs=free_runs)
        return scan

    def _look_for_changes(self) -> None:
        if (change := self._recorded.python.quick_change()) is not None:
            self._on_fault(
                f"{self._recorded.python.use_of(change.name)} was changed after it was recorded. {change.remedy}"
            )

    def _takes_its_turn(self) -> bool:
        early = self._runs < _FIRST_AUDITS and self._cost <= _QUICK_AUDIT
        if not (affordable := early or self._clock.can_afford(self._cost)):
            self._due = self._runs * 1.1 + 1
        return affordable

    def _audited_run(self) -> Mapping[str, np.ndarray]:
        began, users = perf_counter(), self._recorded.python.involves_user
        self._due = 0 if self._runs + 1 < _FIRST_AUDITS else self._runs * _SPACING + 1
        outputs, fault = None, self._recorded_anew() if users and not self._runs else None
        if fault is None:
            outputs, wrong = self._audit.run(self._quietly if self._runs else self._aloud)
            fault = wrong and (
                self._recorded_anew()
                or f"an audit at its run {self._runs + 1:,} found that it differs from plain PyTorch in {wrong}. "
                "That is a fault in rlexp, which may have touched earlier runs too: please report it"
            )
        self._runs, self._cost = self._runs + 1, perf_counter() - began
        self._clock.note(self._cost)
        if fault is None and outputs is not None:
            return outputs
        self._on_fault(str(fault))
        return self.program.run()

    def _recorded_anew(self) -> str | None:
        """What is amiss if it is recorded on the real inputs in hand, where the first record had blank ones."""
        again = self._rehearse()
        return again.obstacle or self._recorded.departure(again)

    def _aloud(self, eager: Program) -> Mapping[str, np.ndarray]:
        if line := self._recorded.speaks_at:
            log.warning(
                f"The print, log message or breakpoint() at {line} runs on the first batch only, because the code is "
                "then replayed without Python. With engine=eager it runs on every batch."
            )
        return eager.run()

    @staticmethod
    def _quietly(eager: Program) -> Mapping[str, np.ndarray]:
        with muted():
            return eager.run()
