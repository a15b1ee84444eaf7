"""The loops round machine code: many runs of one graph, or of several in turn, with their rows copied in and out."""

import ctypes
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from rlexp.engines.native.llvm import load
from rlexp.engines.program import Picked, Task

CAN_INTERLEAVE = hasattr(time, "clock_gettime")
_USUAL_SIZES = (4, 8, 12, 16)  # of a picked row in bytes, which then needs no call of memcpy


def _picking(name: str, size: str) -> str:
    return f"""
{name}:
  %{name}.i = phi i64 [0, %picks], [%{name}.next, %{name}]
  %{name}.at = getelementptr i64, ptr %index, i64 %{name}.i
  %{name}.row = load i64, ptr %{name}.at
  %{name}.from.offset = mul i64 %{name}.row, {size}
  %{name}.to.offset = mul i64 %{name}.i, {size}
  %{name}.from = getelementptr i8, ptr %array, i64 %{name}.from.offset
  %{name}.to = getelementptr i8, ptr %own, i64 %{name}.to.offset
  call void @llvm.memcpy.p0.p0.i64(ptr %{name}.to, ptr %{name}.from, i64 {size}, i1 false)
  %{name}.next = add i64 %{name}.i, 1
  %{name}.done = icmp eq i64 %{name}.next, %n_picks
  br i1 %{name}.done, label %copied, label %{name}"""


_SOURCE = f"""
%Copy = type {{ptr, ptr, i64, i64, ptr, i64}} ; as `copy_of` lists them
%Task = type {{ptr, ptr, ptr, i64, i64}}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal void @copy(ptr %copies, i64 %first, i64 %end, i64 %turn, i1 %inwards) nounwind {{
entry:
  br label %look
look:
  %i = phi i64 [%first, %entry], [%next, %copied]
  %done = icmp eq i64 %i, %end
  br i1 %done, label %leave, label %read
read:
  %at = getelementptr %Copy, ptr %copies, i64 %i
  %what = load %Copy, ptr %at
  %own = extractvalue %Copy %what, 0
  %array = extractvalue %Copy %what, 1
  %size = extractvalue %Copy %what, 2
  %length = extractvalue %Copy %what, 3
  %indices = extractvalue %Copy %what, 4
  %n_picks = extractvalue %Copy %what, 5
  %row = urem i64 %turn, %length
  %is_plain = icmp eq i64 %n_picks, 0
  br i1 %is_plain, label %plain, label %picks
plain:
  %offset = mul i64 %row, %size
  %theirs = getelementptr i8, ptr %array, i64 %offset
  %to = select i1 %inwards, ptr %own, ptr %theirs
  %from = select i1 %inwards, ptr %theirs, ptr %own
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  br label %copied
picks:
  %skipped = mul i64 %row, %n_picks
  %index = getelementptr i64, ptr %indices, i64 %skipped
  switch i64 %size, label %any [{" ".join(f"i64 {size}, label %of{size}" for size in _USUAL_SIZES)}]
{"".join(_picking(f"of{size}", str(size)) for size in _USUAL_SIZES)}{_picking("any", "%size")}
copied:
  %next = add i64 %i, 1
  br label %look
leave:
  ret void
}}

define void @repeat(ptr %run, ptr %argument, ptr %copies, i64 %n_in, i64 %n_copies, i64 %first, i64 %end) nounwind {{
entry:
  br label %call
call:
  %turn = phi i64 [%first, %entry], [%next, %call]
  call void @copy(ptr %copies, i64 0, i64 %n_in, i64 %turn, i1 true)
  call void %run(ptr %argument)
  call void @copy(ptr %copies, i64 %n_in, i64 %n_copies, i64 %turn, i1 false)
  %next = add i64 %turn, 1
  %done = icmp eq i64 %next, %end
  br i1 %done, label %leave, label %call
leave:
  ret void
}}

define void @interleave(ptr %tasks, ptr %order, i64 %count, ptr %clock_gettime, i32 %clock, ptr %times) nounwind {{
entry:
  br label %call
call:
  %i = phi i64 [0, %entry], [%next, %call]
  %time_at = getelementptr {{i64, i64}}, ptr %times, i64 %i
  call i32 %clock_gettime(i32 %clock, ptr %time_at)
  %at = getelementptr {{i64, i64}}, ptr %order, i64 %i
  %what = load {{i64, i64}}, ptr %at
  %number = extractvalue {{i64, i64}} %what, 0
  %turn = extractvalue {{i64, i64}} %what, 1
  %task_at = getelementptr %Task, ptr %tasks, i64 %number
  %task = load %Task, ptr %task_at
  %run = extractvalue %Task %task, 0
  %argument = extractvalue %Task %task, 1
  %copies = extractvalue %Task %task, 2
  %n_in = extractvalue %Task %task, 3
  %n_copies = extractvalue %Task %task, 4
  %end = add i64 %turn, 1
  call void @repeat(ptr %run, ptr %argument, ptr %copies, i64 %n_in, i64 %n_copies, i64 %turn, i64 %end)
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %leave, label %call
leave:
  %last_at = getelementptr {{i64, i64}}, ptr %times, i64 %count
  call i32 %clock_gettime(i32 %clock, ptr %last_at)
  ret void
}}
"""


def copy_of(own: np.ndarray, address: int, rows: np.ndarray | Picked) -> tuple[int, ...]:
    """Between the graph's `own` array, which lies at `address`, and `rows`.

    The two addresses, the bytes of a row, the number of rows, and where a run's row numbers are and how many it has.
    """
    if isinstance(rows, np.ndarray):
        assert rows.dtype == own.dtype and rows.size == len(rows) * own.size and rows.flags.c_contiguous
        return address, rows.ctypes.data, own.nbytes, len(rows), 0, 0
    column, index = rows.column, rows.index
    assert column.dtype == own.dtype and own.shape == (index.shape[1], *column.shape[1:]) and index.dtype == np.int64
    assert column.flags.c_contiguous and index.flags.c_contiguous
    return address, column.ctypes.data, own.nbytes // len(own), len(index), index.ctypes.data, len(own)


@cache
def _code() -> Any:
    return load(_SOURCE)


@cache
def function(name: str, arguments: int) -> Any:
    """`repeat` takes a `Task`, then the first run's number and the end."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)(_code().get_function_address(name))


@cache
def _clock() -> tuple[int | None, int]:
    return ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value, time.CLOCK_MONOTONIC


def interleave(tasks: Sequence[Task], order: np.ndarray) -> np.ndarray:
    """Each row of `order` is a task's number and that of its run. The result is the seconds that each row took."""
    table, times = np.array(tasks, np.int64), np.zeros((len(order) + 1, 2), np.int64)
    function("interleave", 6)(table.ctypes.data, order.ctypes.data, len(order), *_clock(), times.ctypes.data)
    return np.diff(times[:, 0] * 10**9 + times[:, 1]) / 1e9
