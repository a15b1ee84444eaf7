"""A second device with real values, on which the GPU's tests run where there is no GPU.

Inside `simulated_gpu()`, `torch.cuda` finds one device, and the code under test needs no hook of its own. The kernels
are the CPU's, so this shows what goes where and in which order, and nothing about CUDA's own kernels or speed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch

from tests.support.simulated_gpu.runtime import Runtime
from tests.support.simulated_gpu.tensors import CudaNames, DeviceTensor, Kernels


@contextmanager
def simulated_gpu() -> Iterator[Runtime]:
    runtime = Runtime()
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(DeviceTensor, "runtime", runtime))
        for name, replacement in runtime.torch_cuda().items():
            stack.enter_context(mock.patch.object(torch.cuda, name, replacement))
        stack.enter_context(mock.patch.object(torch._C, "_cuda_endAllocateToPool", runtime.close_pool, create=True))
        stack.enter_context(mock.patch.object(torch._C, "_host_emptyCache", lambda: None, create=True))
        stack.enter_context(Kernels())
        stack.enter_context(CudaNames())
        yield runtime
