import platform

import pytest

from rlexp.engines.native import llvm

_INSTRUCTION_SETS = {"AVX2": ("haswell", ["+avx2", "+fma"]), "AVX-512": ("skylake-avx512", ["+avx512f", "+avx512bw"])}


@pytest.fixture(params=_INSTRUCTION_SETS if platform.machine() == "x86_64" else [platform.machine()])
def each_instruction_set(request, monkeypatch):
    """Compile for an older processor too, where this one can run its code."""
    if request.param in _INSTRUCTION_SETS:
        name, features = _INSTRUCTION_SETS[request.param]
        if not set(features) <= set(llvm.processor()[1].split(",")):
            pytest.skip(f"this processor lacks {request.param}")
        monkeypatch.setattr(llvm, "processor", lambda: (name, ",".join(features)))


@pytest.fixture(params=["1", "0"], ids=["machine code", "ONNX Runtime"])
def either_replayer(request, monkeypatch):
    monkeypatch.setenv("RLEXP_MACHINE_CODE", request.param)
    return "machine code" if request.param == "1" else "ONNX Runtime"
