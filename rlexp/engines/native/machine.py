"""A graph's kernels as one module, and the call to it."""

import ctypes
import struct
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import count

import numpy as np

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.llvm_ir import Function
from rlexp.engines.native import thread_pool
from rlexp.engines.native.llvm import load
from rlexp.engines.native.loops import write_loop
from rlexp.engines.native.placement import place
from rlexp.engines.native.products import write_product, write_transpose
from rlexp.engines.native.schedule import Schedule
from rlexp.engines.native.splitting import prerequisites, split_kernel
from rlexp.engines.native.values import Kernel

_WRITERS = {"product": write_product, "products": write_product, "transpose": write_transpose}
COPY = struct.Struct("5q")
"""Where to and its step from run to run, where from and its step, and the size. All are in bytes."""
_LOOP = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define internal void @copy(ptr %copies, i64 %first, i64 %end, i64 %turn) nounwind {
entry:
  br label %look
look:
  %i = phi i64 [%first, %entry], [%next, %copy]
  %done = icmp eq i64 %i, %end
  br i1 %done, label %leave, label %copy
copy:
  %at = getelementptr {ptr, i64, ptr, i64, i64}, ptr %copies, i64 %i
  %what = load {ptr, i64, ptr, i64, i64}, ptr %at, align 1
  %target = extractvalue {ptr, i64, ptr, i64, i64} %what, 0
  %target_step = extractvalue {ptr, i64, ptr, i64, i64} %what, 1
  %source = extractvalue {ptr, i64, ptr, i64, i64} %what, 2
  %source_step = extractvalue {ptr, i64, ptr, i64, i64} %what, 3
  %size = extractvalue {ptr, i64, ptr, i64, i64} %what, 4
  %target_offset = mul i64 %turn, %target_step
  %source_offset = mul i64 %turn, %source_step
  %to = getelementptr i8, ptr %target, i64 %target_offset
  %from = getelementptr i8, ptr %source, i64 %source_offset
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  %next = add i64 %i, 1
  br label %look
leave:
  ret void
}
define void @loop(ptr %table, i64 %first, i64 %end, ptr %copies, i64 %n_before, i64 %n_copies) nounwind {
entry:
  br label %call
call:
  %turn = phi i64 [%first, %entry], [%next, %call]
  call void @copy(ptr %copies, i64 0, i64 %n_before, i64 %turn)
  call void @run(ptr %table)
  call void @copy(ptr %copies, i64 %n_before, i64 %n_copies, i64 %turn)
  %next = add i64 %turn, 1
  %done = icmp eq i64 %next, %end
  br i1 %done, label %leave, label %call
leave:
  ret void
}
"""
_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_int64


class MachineCode:
    """The code holds no address. It is given a table of them, so that any process can load it from the cache."""

    run: Callable[[], None]
    loop: Callable[[int, int, bytes, int, int], None] | None = None
    """Given the first run's number and the end, a list of `COPY`, how many of those come before each run, and how
    many there are in all. A thread pool has none, since its runs dwarf a call."""

    def __init__(
        self, graph: Graph, memory: Mapping[Key, np.ndarray], outputs: Mapping[Key, np.ndarray], threads: int
    ) -> None:
        whole = place(Schedule(graph, memory), outputs)  # they keep all the memory alive
        cut = [split_kernel(kernel, threads if thread_pool.AVAILABLE else 1) for kernel in whole]
        homes = [thread for bands in cut for thread in range(len(bands))]
        if any(homes):
            bands = [piece for bands in cut for piece in bands]
            alone = cache(partial(_Alone, whole))  # compiled when first needed
            loader, needs = load(_module(bands, True)), prerequisites(bands)
            self.run = thread_pool.ThreadPool(loader, _table(bands), needs, homes, bands, lambda: alone().run()).run
        else:
            self._alone = _Alone(whole)
            self.run, self.loop = self._alone.run, self._alone.loop


class _Alone:
    """Whole kernels, on the calling thread."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels, self._table, self._loader = kernels, _table(kernels), load(_module(kernels, False))
        table, find = _POINTER(self._table.ctypes.data), self._loader.get_function_address
        self.run = partial(ctypes.CFUNCTYPE(None, _POINTER)(find("run")), table)
        self.loop = partial(ctypes.CFUNCTYPE(None, *[_POINTER, _COUNT, _COUNT] * 2)(find("loop")), table)


def _table(kernels: list[Kernel]) -> np.ndarray:
    return np.array([view.address for kernel in kernels for view in (kernel.target, *kernel.reads)], np.uintp)


def _module(kernels: list[Kernel], shared: bool) -> str:
    """`run` calls every kernel. For a thread pool there is `run_one` instead, which calls the kernel of a given number.

    Kernels that differ only in where their data lie share a function.
    """
    main, slots = Function(1), count()
    names: dict[str, str] = {}
    if shared:
        cases = " ".join(f"i64 {number}, label %case{number}" for number in range(len(kernels)))
        main.lines.append(f"switch i64 %number, label %end [{cases}]")
    for number, kernel in enumerate(kernels):
        function = Function(1 + len(kernel.reads))
        _WRITERS.get(kernel.kind, write_loop)(function, kernel)
        main.declarations |= function.declarations
        name = names.setdefault(function.text(), f"@kernel{len(names)}")
        main.lines += [f"case{number}:"] if shared else []
        entries = [main.assign(f"getelementptr ptr, ptr %p0, i64 {next(slots)}") for _ in function.arguments]
        arguments = ", ".join(f"ptr {main.assign(f'load ptr, ptr {entry}')}" for entry in entries)
        main.lines.append(f"call void {name}({arguments})")
        main.lines += ["br label %end"] if shared else []
    main.lines += ["end:"] if shared else []
    entry = f"@run_one{main.text('i64 %number')}{thread_pool.WORK}" if shared else f"@run{main.text()}{_LOOP}"
    definitions = [f"define internal void {name}{text}" for text, name in names.items()]
    return "\n".join([*sorted(main.declarations), *definitions, f"define void {entry}"])
