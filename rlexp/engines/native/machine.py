"""A graph's kernels as one module, and the call to it."""

import ctypes
import sys
from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.llvm_ir import Function
from rlexp.engines.native import repeating, thread_pool
from rlexp.engines.native.llvm import load
from rlexp.engines.native.loops import write_loop
from rlexp.engines.native.placement import place
from rlexp.engines.native.products import write_product, write_transpose
from rlexp.engines.native.schedule import Schedule
from rlexp.engines.native.splitting import prerequisites, split_all
from rlexp.engines.native.values import Kernel, Value, View

_WRITERS = {"product": write_product, "products": write_product, "transpose": write_transpose}
_RUNS = """
define void @run_one(ptr %table, i64 %number) nounwind {
  %at = getelementptr {ptr, i64}, ptr @kernels, i64 %number
  %entry = load {ptr, i64}, ptr %at
  %kernel = extractvalue {ptr, i64} %entry, 0
  %slot = extractvalue {ptr, i64} %entry, 1
  %addresses = getelementptr ptr, ptr %table, i64 %slot
  tail call void %kernel(ptr %addresses)
  ret void
}
define void @run(ptr %table) nounwind {
entry:
  br label %look
look:
  %number = phi i64 [0, %entry], [%next, %call]
  %done = icmp eq i64 %number, COUNT
  br i1 %done, label %leave, label %call
call:
  call void @run_one(ptr %table, i64 %number)
  %next = add i64 %number, 1
  br label %look
leave:
  ret void
}
"""


class MachineCode:
    """The code holds no address. It is given a table of them, so that any process can load it from the cache."""

    def __init__(
        self, graph: Graph, memory: Mapping[Key, np.ndarray], outputs: Mapping[Key, np.ndarray], threads: int
    ) -> None:
        whole = place(Schedule(graph, memory), outputs)  # they keep all the memory alive
        cut = split_all(whole, threads if thread_pool.AVAILABLE else 1)
        homes = [thread for bands in cut for thread in range(len(bands))]
        self.threads: thread_pool.ThreadPool | _Alone
        if any(homes):
            bands = [piece for bands in cut for piece in bands]
            alone = cache(partial(_Alone, whole))  # compiled when first needed
            loader, needs = load(_module(bands)), prerequisites(bands)
            self.threads = thread_pool.ThreadPool(loader, _table(bands), needs, homes, bands, lambda: alone().entry)
            self.run = partial(repeat, self.threads, (0, 0, 0), 0, 1)
        else:
            self.threads = _Alone(whole)
            address, table = self.threads.entry
            self.run = partial(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address), ctypes.c_void_p(table))


class _Alone:
    """Whole kernels, on the calling thread."""

    most_runs = sys.maxsize

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels, self._table, self._loader = kernels, _table(kernels), load(_module(kernels))
        self.entry: thread_pool.Entry = self._loader.get_function_address("run"), self._table.ctypes.data

    def begin(self, runs: int) -> thread_pool.Entry:
        return self.entry

    def end(self) -> None:
        pass


def repeat(threads: "thread_pool.ThreadPool | _Alone", copies: tuple[int, int, int], start: int, count: int) -> None:
    """`copies` is the end of a `Task`."""
    while count:
        runs = min(count, threads.most_runs)
        try:
            repeating.function("repeat", 7)(*threads.begin(runs), *copies, start, start + runs)
        finally:
            threads.end()
        start, count = start + runs, count - runs


def _table(kernels: list[Kernel]) -> np.ndarray:
    return np.array([view.address for kernel in kernels for view in (kernel.target, *kernel.reads)], np.uintp)


def _module(kernels: list[Kernel]) -> str:
    """`run` calls every kernel, and `run_one` that of a given number. Both take the table of addresses.

    Kernels that differ only in where their data lie share a function, so a long graph compiles as fast as a short one.
    """
    names: dict[object, str] = {}
    declarations: set[str] = set()
    definitions, entries, slot = [], [], 0
    for kernel in kernels:
        views = [kernel.target, *kernel.reads]
        if (form := _form(kernel, views)) not in names:
            function = Function(len(views))
            _WRITERS.get(kernel.kind, write_loop)(function, kernel)
            names[form], declarations = f"@kernel{len(names)}", declarations | function.declarations
            definitions.append(f"define internal void {names[form]}{function.text()}")
        entries.append(f"{{ptr, i64}} {{ptr {names[form]}, i64 {slot}}}")
        slot += len(views)
    listed = f"@kernels = internal constant [{len(entries)} x {{ptr, i64}}] [{', '.join(entries)}]"
    return "\n".join([*sorted(declarations), *definitions, listed, _RUNS.replace("COUNT", str(len(entries)))])


def _form(kernel: Kernel, views: list[View]) -> object:
    """All that a kernel's code depends on."""

    def form(value: Value) -> object:
        if isinstance(value, View):
            return views.index(value, 1), value == kernel.target, *value[2:]
        return value.op, value.dtype, repr(value.number), *map(form, value.operands)

    return kernel.kind, kernel.target[2:], *map(form, kernel.operands)
