"""A graph's kernels as one function, and the call to it."""

import ctypes
from collections.abc import Mapping
from functools import partial

import numpy as np

from rlexp.engines.capture.graph import Graph, Key
from rlexp.engines.native.ir import Function
from rlexp.engines.native.llvm import load
from rlexp.engines.native.loops import write_loop
from rlexp.engines.native.placement import place
from rlexp.engines.native.products import write_product, write_transpose
from rlexp.engines.native.schedule import Schedule
from rlexp.engines.native.values import Kernel

_WRITERS = {"product": write_product, "transpose": write_transpose}


class MachineCode:
    """The code holds no address. It is given a table of them, so that any process can load it from the cache."""

    def __init__(self, graph: Graph, memory: Mapping[Key, np.ndarray], outputs: Mapping[Key, np.ndarray]) -> None:
        self._kernels = place(Schedule(graph, memory), outputs)  # they keep all the memory alive
        source, addresses = _module(self._kernels)
        self._table = np.array(addresses, np.uintp)
        self._loader = load(source)
        entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._loader.get_function_address("run"))
        self.run = partial(entry, ctypes.c_void_p(self._table.ctypes.data))


def _module(kernels: list[Kernel]) -> tuple[str, list[int]]:
    """Kernels that differ only in where their data lies share a function."""
    main, addresses = Function(1), list[int]()
    names: dict[str, str] = {}
    for kernel in kernels:
        views = [kernel.target, *kernel.reads]
        function = Function(len(views))
        _WRITERS.get(kernel.kind, write_loop)(function, kernel)
        main.declarations |= function.declarations
        name, arguments = names.setdefault(function.text(), f"@kernel{len(names)}"), []
        for view in views:
            assert view.buffer.memory is not None
            slot = main.assign(f"getelementptr ptr, ptr %p0, i64 {len(addresses)}")
            arguments.append(f"ptr {main.assign(f'load ptr, ptr {slot}')}")
            addresses.append(view.buffer.memory.ctypes.data + view.offset * view.dtype.itemsize)
        main.lines.append(f"call void {name}({', '.join(arguments)})")
    definitions = [f"define internal void {name}{text}" for text, name in names.items()]
    return "\n".join([*sorted(main.declarations), *definitions, f"define void @run{main.text()}"]), addresses
