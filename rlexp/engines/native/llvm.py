"""LLVM, through llvmlite: from source text to code that this processor can run."""

import ctypes
import re
import sys
from functools import cache
from typing import Any

import llvmlite
from llvmlite import binding

from rlexp.engines.cache import cached
from rlexp.engines.native.values import UnsupportedError


def load(source: str) -> Any:
    """The code lives as long as the result, whose `get_function_address` finds it."""
    code = cached(f"{llvmlite.__version__} {processor()} {source}", lambda: _compile(source))
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    for name in re.findall(r"^declare double @(\w+)\(", source, re.MULTILINE):
        if not hasattr(library, name):  # LLVM would end the process
            raise UnsupportedError(f"{name}, which the C library here lacks")
        binding.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    loader = binding.create_mcjit_compiler(binding.parse_assembly(""), _target())
    loader.add_object_file(binding.ObjectFileRef.from_data(code))
    loader.finalize_object()
    return loader


@cache
def processor() -> tuple[str, str]:
    """Its name and its features."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        binding.check_jit_execution()
        return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    except (OSError, RuntimeError) as error:  # SELinux, for one, may forbid memory that can be executed
        raise UnsupportedError(str(error)) from error


def _target() -> Any:
    name, features = processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(name, features, opt=2, jit=True)


def _compile(source: str) -> bytes:
    """The source is vectorised already, so it needs none of LLVM's slow optimising passes."""
    module, target = binding.parse_assembly(source), _target()
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    return bytes(target.emit_object(module))
