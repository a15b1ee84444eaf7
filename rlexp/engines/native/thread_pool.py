"""Several threads working through one list of kernels.

Each kernel has a home thread, so that a band of rows stays in one core's cache from layer to layer. A thread whose
own next kernel is not ready takes the first unfinished one, whoever's it is. So a helper that wakes late, or finds
the cores busy, is not waited for: the caller can do everything alone. It does so for a while whenever other
processes turn out to need the cores, since a helper that waits for a kernel keeps one busy.
"""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

AVAILABLE = hasattr(os, "sched_yield")

# In round r a kernel's status is 2r while it is free, 2r + 1 once taken, and 2r + 2 when finished. Nothing is ever
# reset, so a helper that arrives after its round finds all of it finished, and leaves.
# `own` has a row for each of the thread's kernels: its number, and how many kernels must be done before it.
WORK = """
define void @work(ptr %table, ptr %statuses, i64 %count, ptr %give_way, ptr %own, i64 %round) nounwind {
entry:
  %free = mul i64 %round, 2
  %taken = add i64 %free, 1
  %finished = add i64 %free, 2
  br label %look
look:
  %done = phi i64 [0, %entry], [%more, %check], [%done, %claim], [%done, %do], [%done, %wait]
  %row = phi ptr [%own, %entry], [%row, %check], [%next_row, %claim], [%next_row, %do], [%row, %wait]
  %all_done = icmp eq i64 %done, %count
  br i1 %all_done, label %leave, label %check
check:
  %first_at = getelementptr i64, ptr %statuses, i64 %done
  %first = load atomic i64, ptr %first_at acquire, align 8
  %is_finished = icmp uge i64 %first, %finished
  %more = add i64 %done, 1
  br i1 %is_finished, label %look, label %pick
pick:
  %mine = load i64, ptr %row
  %needed_at = getelementptr i64, ptr %row, i64 1
  %needed = load i64, ptr %needed_at
  %is_ready = icmp ule i64 %needed, %done
  %is_free = icmp eq i64 %first, %free
  %can_work = or i1 %is_ready, %is_free
  br i1 %can_work, label %claim, label %wait
claim:
  %chosen = select i1 %is_ready, i64 %mine, i64 %done
  %advance = select i1 %is_ready, i64 2, i64 0
  %next_row = getelementptr i64, ptr %row, i64 %advance
  %chosen_at = getelementptr i64, ptr %statuses, i64 %chosen
  %outcome = cmpxchg ptr %chosen_at, i64 %free, i64 %taken monotonic monotonic
  %won = extractvalue {i64, i1} %outcome, 1
  br i1 %won, label %do, label %look
do:
  call void @run_one(ptr %table, i64 %chosen)
  store atomic i64 %finished, ptr %chosen_at release, align 8
  br label %look
wait:
  call i32 %give_way()
  br label %look
leave:
  ret void
}
"""
_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_int64
_SIGNATURE = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _COUNT, _POINTER, _POINTER, _COUNT)


_SECONDS_JUDGED = 0.06  # of runs; several of the scheduler's slices
_LEAST_SHARE = 0.8  # of a core for each thread. Two threads get 0.75 beside one of another process
_SECONDS_ALONE = 0.2, 5.0  # at first, and after many tries that all found the cores shared


class Cores:
    """Whether a thread pool gets a core for each thread, judged by the processor time that its runs are given."""

    def __init__(self, threads: int) -> None:
        self._threads, self._wall, self._given = threads, 0.0, 0.0
        self.shared_until, self._pause = 0.0, 0.0

    def note(self, now: float, wall: float, given: float) -> None:
        self._wall, self._given = self._wall + wall, self._given + given
        if self._wall >= _SECONDS_JUDGED:
            shared = self._given < _LEAST_SHARE * self._threads * self._wall
            self._pause = min(max(4 * self._pause, _SECONDS_ALONE[0]), _SECONDS_ALONE[1]) if shared else 0.0
            self.shared_until, self._wall, self._given = now + self._pause, 0.0, 0.0


class ThreadPool:
    def __init__(
        self,
        loader: Any,
        table: np.ndarray,
        needs: np.ndarray,
        homes: Sequence[int],
        memory: object,
        alone: Callable[[], None],
    ) -> None:
        """`loader` has `WORK`. A helper may outlive this object by a moment, so it holds the code and `memory` too.

        `alone` does the same work on one thread.
        """
        count, statuses = len(needs), np.zeros(len(needs), np.int64)
        never_ready = (0, count + 1)
        shares = [
            np.array([*((i, needs[i]) for i in range(count) if homes[i] == thread), never_ready], np.int64)
            for thread in range(max(homes) + 1)
        ]
        give_way = ctypes.cast(ctypes.CDLL(None).sched_yield, _POINTER)
        work = partial(_SIGNATURE(loader.get_function_address("work")), table.ctypes.data, statuses.ctypes.data, count)
        self._work, *helpers = (partial(work, give_way, share.ctypes.data) for share in shares)
        self._kept_alive, self._statuses = (loader, table, statuses, shares, memory), statuses
        self.cores, self._alone = Cores(len(shares)), alone
        self._calls: list[SimpleQueue[int | None]] = [SimpleQueue() for _ in helpers]
        for calls, helper in zip(self._calls, helpers, strict=True):
            threading.Thread(None, _help, "rlexp-helper", (calls, helper, self._kept_alive), daemon=True).start()
            weakref.finalize(self, calls.put, None)
        self._other_threads = time.process_time() - time.thread_time()

    def run(self) -> None:
        number, began = self._statuses.item(-1) // 2, time.perf_counter()
        if began < self.cores.shared_until:
            self._alone()
            self._other_threads = time.process_time() - time.thread_time()
            return
        own = time.thread_time()
        for calls in self._calls:
            calls.put(number)
        self._work(number)
        # The system books a helper's time a little late, so that is counted from the end of one run to the next.
        now, own_now, earlier = time.perf_counter(), time.thread_time(), self._other_threads
        self._other_threads = time.process_time() - own_now
        self.cores.note(now, now - began, own_now - own + self._other_threads - earlier)


def _help(calls: SimpleQueue[int | None], work: Callable[[int], None], kept_alive: object) -> None:
    for number in iter(calls.get, None):
        work(number)
