"""A graph's kernels as one module, and the call to it."""

import ctypes
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count

import numpy as np

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.native import team
from rlexp.engines.native.ir import Function
from rlexp.engines.native.llvm import load
from rlexp.engines.native.loops import write_loop
from rlexp.engines.native.pieces import pieces, prerequisites
from rlexp.engines.native.placement import place
from rlexp.engines.native.products import write_product, write_transpose
from rlexp.engines.native.schedule import Schedule
from rlexp.engines.native.values import Kernel

_WRITERS = {"product": write_product, "transpose": write_transpose}


class MachineCode:
    """The code holds no address. It is given a table of them, so that any process can load it from the cache."""

    run: Callable[[], None]

    def __init__(
        self, graph: Graph, memory: Mapping[Key, np.ndarray], outputs: Mapping[Key, np.ndarray], threads: int
    ) -> None:
        whole = place(Schedule(graph, memory), outputs)  # they keep all the memory alive
        cut = [pieces(kernel, threads if team.AVAILABLE else 1) for kernel in whole]
        self._kernels = [piece for bands in cut for piece in bands]
        homes = [thread for bands in cut for thread in range(len(bands))]
        shared = any(homes)
        self._table = np.array([view.address for k in self._kernels for view in (k.target, *k.reads)], np.uintp)
        self._loader = load(_module(self._kernels, shared))
        if shared:
            self.run = team.Team(self._loader, self._table, prerequisites(self._kernels), homes, self._kernels).run
        else:
            entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._loader.get_function_address("run"))
            self.run = partial(entry, ctypes.c_void_p(self._table.ctypes.data))


def _module(kernels: list[Kernel], shared: bool) -> str:
    """`run` calls every kernel. For a team there is `run_one` instead, which calls the kernel of a given number.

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
    entry = f"define void @run_one{main.text('i64 %number')}{team.WORK}" if shared else f"define void @run{main.text()}"
    definitions = [f"define internal void {name}{text}" for text, name in names.items()]
    return "\n".join([*sorted(main.declarations), *definitions, entry])
