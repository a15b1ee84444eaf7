"""A graph's kernels as one module, and the call to it."""

import ctypes
import sys
from collections.abc import Mapping
from functools import cache, partial
from itertools import count

import numpy as np

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.llvm_ir import Function
from rlexp.engines.native import repeating, thread_pool
from rlexp.engines.native.llvm import load
from rlexp.engines.native.loops import write_loop
from rlexp.engines.native.placement import place
from rlexp.engines.native.products import write_product, write_transpose
from rlexp.engines.native.schedule import Schedule
from rlexp.engines.native.splitting import prerequisites, split_kernel
from rlexp.engines.native.values import Kernel

_WRITERS = {"product": write_product, "products": write_product, "transpose": write_transpose}


class MachineCode:
    """The code holds no address. It is given a table of them, so that any process can load it from the cache."""

    def __init__(
        self, graph: Graph, memory: Mapping[Key, np.ndarray], outputs: Mapping[Key, np.ndarray], threads: int
    ) -> None:
        whole = place(Schedule(graph, memory), outputs)  # they keep all the memory alive
        cut = [split_kernel(kernel, threads if thread_pool.AVAILABLE else 1) for kernel in whole]
        homes = [thread for bands in cut for thread in range(len(bands))]
        self.threads: thread_pool.ThreadPool | _Alone
        if any(homes):
            bands = [piece for bands in cut for piece in bands]
            alone = cache(partial(_Alone, whole))  # compiled when first needed
            loader, needs = load(_module(bands, True)), prerequisites(bands)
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
        self._kernels, self._table, self._loader = kernels, _table(kernels), load(_module(kernels, False))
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
    entry = f"@run_one{main.text('i64 %number')}" if shared else f"@run{main.text()}"
    definitions = [f"define internal void {name}{text}" for text, name in names.items()]
    return "\n".join([*sorted(main.declarations), *definitions, f"define void {entry}"])
