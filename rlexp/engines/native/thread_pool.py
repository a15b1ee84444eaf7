"""Several threads working through one list of kernels.

Each kernel has a home thread, so that a band of rows stays in one core's cache from layer to layer. A thread whose
own next kernel is not ready takes the first unfinished one, whoever's it is. So a helper that wakes late, or finds
the cores busy, is not waited for: the caller can do everything alone. It does so for a while whenever other
processes turn out to need the cores, since a helper that waits for a kernel keeps one busy.

Waking a thread takes as long as a small update. So helpers stay awake from `begin` to `end`, and follow the caller
from run to run and from one pool to another.
"""

import ctypes
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from queue import SimpleQueue
from typing import Any

import numpy as np

from rlexp.engines.native.llvm import load

AVAILABLE = hasattr(os, "sched_yield")

Entry = tuple[int, int]
"""The address of a function that makes one run, and its argument."""

# In round r a kernel's status is 2r while it is free, 2r + 1 once taken, and 2r + 2 when finished. Nothing is ever
# reset, so a helper that arrives after its round finds all of it finished, and leaves.
# A job ends with two entries for each thread. The first leads to a row for each of the thread's kernels: its number,
# and how many kernels must be done before it. The second is the slot where the thread looks for its job.
_SOURCE = """
%Job = type {ptr, ptr, ptr, i64, i64, [0 x {ptr, ptr}]} ; run_one, its table, statuses, their count, threads, shares

define internal void @work(ptr %job, i64 %thread, i64 %round, ptr %give_way) nounwind {
entry:
  %head = load {ptr, ptr, ptr, i64}, ptr %job
  %run_one = extractvalue {ptr, ptr, ptr, i64} %head, 0
  %table = extractvalue {ptr, ptr, ptr, i64} %head, 1
  %statuses = extractvalue {ptr, ptr, ptr, i64} %head, 2
  %count = extractvalue {ptr, ptr, ptr, i64} %head, 3
  %own_at = getelementptr %Job, ptr %job, i64 0, i32 5, i64 %thread, i32 0
  %own = load ptr, ptr %own_at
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
  call void %run_one(ptr %table, i64 %chosen)
  store atomic i64 %finished, ptr %chosen_at release, align 8
  br label %look
wait:
  call i32 %give_way()
  br label %look
leave:
  ret void
}

; The latest round to have begun is kept just before the job, and `give_way` before that.
define void @lead(ptr %job) nounwind {
entry:
  %round_at = getelementptr i64, ptr %job, i64 -1
  %last = load i64, ptr %round_at
  %round = add i64 %last, 1
  store atomic i64 %round, ptr %round_at release, align 8
  %threads_at = getelementptr %Job, ptr %job, i64 0, i32 4
  %threads = load i64, ptr %threads_at
  br label %call
call:
  %thread = phi i64 [1, %entry], [%next, %call]
  %slot_at = getelementptr %Job, ptr %job, i64 0, i32 5, i64 %thread, i32 1
  %slot = load ptr, ptr %slot_at
  store atomic ptr %job, ptr %slot release, align 8
  %next = add i64 %thread, 1
  %all_called = icmp eq i64 %next, %threads
  br i1 %all_called, label %start, label %call
start:
  %give_way_at = getelementptr ptr, ptr %job, i64 -2
  %give_way = load ptr, ptr %give_way_at
  call void @work(ptr %job, i64 0, i64 %round, ptr %give_way)
  ret void
}

define void @follow(ptr %slot, i64 %thread) nounwind {
entry:
  br label %look
look:
  %last_job = phi ptr [null, %entry], [%job, %join], [%job, %wait]
  %last_round = phi i64 [0, %entry], [%round, %join], [%round, %wait]
  %job = load atomic ptr, ptr %slot acquire, align 8
  %dismissed = icmp eq ptr %job, null
  br i1 %dismissed, label %leave, label %read
read:
  %round_at = getelementptr i64, ptr %job, i64 -1
  %round = load atomic i64, ptr %round_at acquire, align 8
  %give_way_at = getelementptr ptr, ptr %job, i64 -2
  %give_way = load ptr, ptr %give_way_at
  %same_job = icmp eq ptr %job, %last_job
  %same_round = icmp eq i64 %round, %last_round
  %nothing_new = and i1 %same_job, %same_round
  br i1 %nothing_new, label %wait, label %join
join:
  call void @work(ptr %job, i64 %thread, i64 %round, ptr %give_way)
  br label %look
wait:
  call i32 %give_way()
  br label %look
leave:
  ret void
}
"""

_SECONDS_JUDGED = 0.06  # of runs; several of the scheduler's slices
_LEAST_SHARE = 0.8  # of a core for each thread. Two threads get 0.75 beside one of another process
_SECONDS_ALONE = 0.2, 5.0  # at first, and after many tries that all found the cores shared


@cache
def _code() -> Any:
    return load(_SOURCE)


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


class _Helper:
    """The thread of one number, which all pools share. It ends with the last of them."""

    def __init__(self, number: int) -> None:
        self.slot = ctypes.c_void_p()
        self.calls: SimpleQueue[object] = SimpleQueue()
        threading.Thread(None, _help, "rlexp-helper", (self.calls, self.slot, number), daemon=True).start()
        weakref.finalize(self, self.calls.put, None)


_HELPERS: weakref.WeakValueDictionary[int, _Helper] = weakref.WeakValueDictionary()
if AVAILABLE:
    os.register_at_fork(after_in_child=_HELPERS.clear)


def _help(calls: SimpleQueue[object], slot: ctypes.c_void_p, number: int) -> None:
    """A call holds a job's code and memory, since a helper may outlive the pool by a moment."""
    follow = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(_code().get_function_address("follow"))
    while (call := calls.get()) is not None:
        follow(ctypes.addressof(slot), number)
        del call


class ThreadPool:
    def __init__(
        self,
        loader: Any,
        table: np.ndarray,
        needs: np.ndarray,
        homes: Sequence[int],
        memory: object,
        alone: Callable[[], Entry],
    ) -> None:
        """`loader` has `run_one`, which takes `table` and a kernel's number. `alone` does the same on one thread."""
        count, statuses, threads = len(needs), np.zeros(len(needs), np.int64), max(homes) + 1
        never_ready = (0, count + 1)
        shares = [
            np.array([*((i, needs[i]) for i in range(count) if homes[i] == thread), never_ready], np.int64)
            for thread in range(threads)
        ]
        lead = _code().get_function_address("lead")
        self._helpers = [_HELPERS.get(n) or _HELPERS.setdefault(n, _Helper(n)) for n in range(1, threads)]
        slots = [0, *(ctypes.addressof(helper.slot) for helper in self._helpers)]
        fields = [ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value, -1]
        fields += [loader.get_function_address("run_one"), table.ctypes.data, statuses.ctypes.data, count, threads]
        fields += [address for share, slot in zip(shares, slots, strict=True) for address in (share.ctypes.data, slot)]
        job = np.array(fields, np.int64)
        self._entry, self._kept_alive = (lead, job[2:].ctypes.data), (loader, table, statuses, shares, job, memory)
        self.cores, self._alone = Cores(threads), alone
        self._began: tuple[float, float, int] | None = None  # by the clock and by this thread's time, and the runs
        self._other_threads = time.process_time() - time.thread_time()
        self.most_runs = 1
        """From `begin` to `end`, if the cores are to be judged in time."""

    def begin(self, runs: int) -> Entry:
        if (now := time.perf_counter()) < self.cores.shared_until:
            return self._alone()
        self._began = now, time.thread_time(), runs
        for helper in self._helpers:
            helper.slot.value = self._entry[1]
            helper.calls.put(self._kept_alive)
        return self._entry

    def end(self) -> None:
        # The system books a helper's time a little late, so that is counted from one end to the next.
        now, own_now, earlier = time.perf_counter(), time.thread_time(), self._other_threads
        self._other_threads = time.process_time() - own_now
        if self._began is None:
            return
        (began, own, runs), self._began = self._began, None
        for helper in self._helpers:
            helper.slot.value = None
        self.cores.note(now, now - began, own_now - own + self._other_threads - earlier)
        self.most_runs = math.ceil(runs * _SECONDS_JUDGED / (2 * (now - began)))
