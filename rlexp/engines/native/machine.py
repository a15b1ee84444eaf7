"""A graph's kernels as one module, and the call to it."""

import ctypes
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
_REPEAT = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define void @repeat(ptr %table, i64 %count, ptr %copies, i64 %n_copies) nounwind {
entry:
  br label %look
look:
  %turn = phi i64 [0, %entry], [%turn, %copy], [%next_turn, %call]
  %i = phi i64 [0, %entry], [%next_i, %copy], [0, %call]
  %all_copied = icmp eq i64 %i, %n_copies
  br i1 %all_copied, label %call, label %copy
copy:
  %entry_at = getelementptr {ptr, ptr, i64}, ptr %copies, i64 %i
  %what = load {ptr, ptr, i64}, ptr %entry_at
  %input = extractvalue {ptr, ptr, i64} %what, 0
  %rows = extractvalue {ptr, ptr, i64} %what, 1
  %size = extractvalue {ptr, ptr, i64} %what, 2
  %start = mul i64 %turn, %size
  %row = getelementptr i8, ptr %rows, i64 %start
  call void @llvm.memcpy.p0.p0.i64(ptr %input, ptr %row, i64 %size, i1 false)
  %next_i = add i64 %i, 1
  br label %look
call:
  call void @run(ptr %table)
  %next_turn = add i64 %turn, 1
  %done = icmp eq i64 %next_turn, %count
  br i1 %done, label %leave, label %look
leave:
  ret void
}
"""
_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_int64


class MachineCode:
    """The code holds no address. It is given a table of them, so that any process can load it from the cache."""

    run: Callable[[], None]
    repeat: Callable[[int, bytes, int], None] | None = None
    """Given a count, a list of copies, and its length: before each run, copy the next row of each.
    A copy is three int64: where to, where its rows begin, and the bytes in one.
    A thread pool has none, since its runs dwarf a call."""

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
            self.run, self.repeat = self._alone.run, self._alone.repeat


class _Alone:
    """Whole kernels, on the calling thread."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels, self._table, self._loader = kernels, _table(kernels), load(_module(kernels, False))
        table, find = _POINTER(self._table.ctypes.data), self._loader.get_function_address
        self.run = partial(ctypes.CFUNCTYPE(None, _POINTER)(find("run")), table)
        self.repeat = partial(ctypes.CFUNCTYPE(None, _POINTER, _COUNT, _POINTER, _COUNT)(find("repeat")), table)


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
    entry = f"@run_one{main.text('i64 %number')}{thread_pool.WORK}" if shared else f"@run{main.text()}{_REPEAT}"
    definitions = [f"define internal void {name}{text}" for text, name in names.items()]
    return "\n".join([*sorted(main.declarations), *definitions, f"define void {entry}"])
