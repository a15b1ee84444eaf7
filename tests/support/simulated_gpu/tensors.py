"""Tensors on the simulated device. Each holds its values in a CPU tensor.

Python is told that they are on cuda:0. PyTorch's C++ is told that they are on the meta device, since a build without
CUDA can neither index nor differentiate a CUDA tensor.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

__name__ = "torch.simulated_gpu"  # a message that names the user's line passes over this, as over PyTorch
aten = torch.ops.aten
CPU, CUDA, META = torch.device("cpu"), torch.device("cuda", 0), torch.device("meta")
_COPIES = {aten.copy_.default, aten._to_copy.default}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_MAY_COPY = {aten.to, aten.reshape, aten.contiguous, aten.flatten}  # inside another mode they come whole, as "views"
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


class DeviceTensor(Tensor):
    runtime = None
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=META
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    # With these two, `Module.to` moves a parameter in place, as it does to a GPU, and tied weights stay tied.
    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(tensors, context, size, stride):
        return DeviceTensor(tensors["held"])

    def untyped_storage(self):
        return self.held.untyped_storage()

    def data_ptr(self):
        return self.held.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"{self.cpu()} on the simulated GPU"


class Kernels(TorchDispatchMode):
    """It catches the operations that make a tensor on the device from none."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


def _mapped(function, value):
    if isinstance(value, Tensor):
        return function(value)
    return type(value)([_mapped(function, item) for item in value]) if type(value) in (list, tuple) else value


def _dispatch(func, args, kwargs):
    with torch._C.DisableTorchFunction():
        on_device, on_host = {}, []  # the first by the id of the tensor that each holds

        def unwrap(tensor):
            if isinstance(tensor, DeviceTensor):
                on_device[id(tensor.held)] = tensor
                return tensor.held
            on_host.append(tensor)
            return tensor

        plain_args, plain_kwargs = _mapped(unwrap, args), {key: _mapped(unwrap, item) for key, item in kwargs.items()}
        device = kwargs.get("device")
        if not on_device and device != META:
            return func(*args, **kwargs)
        if func.is_view and func.has_kernel_for_dispatch_key(_COMPOSITE) and func.overloadpacket in _MAY_COPY:
            return func._op_dk(_COMPOSITE, *args, **kwargs)
        if torch.Tag.inplace_view in func.tags:
            return _reshape_in_place(func, args, kwargs)
        if device is not None:
            plain_kwargs["device"] = CPU
        kernel = partial(func, *plain_args, **plain_kwargs)
        if func.is_view or func is aten._unsafe_view.default:
            return _mapped(DeviceTensor, kernel())
        to_host = device == CPU or (func is aten.copy_.default and not isinstance(args[0], DeviceTensor))
        if device == CPU and func not in _COPIES:  # such as `zeros_like`, which reads no value
            return kernel()

        runtime = DeviceTensor.runtime
        runtime.launch()
        if _makes_the_host_wait(func, args, kwargs, to_host, on_host if on_device or func in _COPIES else []):
            runtime.wait()
        if torch.Tag.nondeterministic_seeded in func.tags and kwargs.get("generator") is None:
            kernel = partial(runtime.draw, kernel)
        if runtime.capture is not None:
            runtime.capture.note_inputs(tensor.held for tensor in on_device.values())
        results = kernel()
        if runtime.capture is not None:
            runtime.capture.record(kernel, results if isinstance(results, tuple | list) else [results])
        if to_host:
            return results
        if device is not None:
            runtime.allocate(results.untyped_storage())
        return _mapped(lambda held: on_device[id(held)] if id(held) in on_device else DeviceTensor(held), results)


def _makes_the_host_wait(func, args, kwargs, to_host, on_host):
    """It raises where a GPU would refuse to mix the two devices."""
    assert not any(tensor.is_meta for tensor in on_host), f"{func} got a tensor that the simulation did not see made"
    if func in _COPIES:
        blocking = not (kwargs.get("non_blocking") or args[2:3] == (True,))
        # The host's memory is pageable, so no copy from it can be captured.
        return to_host or (bool(on_host) and (blocking or DeviceTensor.runtime.capture is not None))
    indices = [index for index in args[1] if index is not None] if func in _INDEXING else []
    if any(tensor.ndim and not any(tensor is index for index in indices) for tensor in on_host):
        raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {func}")
    if func in _INDEXING:
        if not isinstance(args[0], DeviceTensor):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        return any(index.dtype == torch.bool or not isinstance(index, DeviceTensor) for index in indices)
    return torch.Tag.dynamic_output_shape in func.tags or torch.Tag.data_dependent_output in func.tags


def _reshape_in_place(func, args, kwargs):
    """A graph keeps the tensor that was held, in its old shape."""
    tensor = args[0]
    held = tensor.held = func(tensor.held.detach(), *args[1:], **kwargs)
    with no_dispatch():
        tensor.as_strided_(held.shape, held.stride(), held.storage_offset())
    return tensor


_ATTRIBUTES = {Tensor.device.__get__: CUDA, Tensor.is_cuda.__get__: True, Tensor.is_meta.__get__: False}
_FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray}


def _is_cuda(value):
    return isinstance(value, torch.device | str) and str(value).partition(":")[0] == "cuda"


class CudaNames(TorchFunctionMode):
    """It translates between the two names, and keeps the values that PyTorch drops on their way to a meta tensor."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        on_device = bool(args) and isinstance(args[0], DeviceTensor)
        if on_device and func in _ATTRIBUTES:
            return _ATTRIBUTES[func]
        if on_device and func in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if func is Tensor.cuda:
            return args[0].to(META)
        if func is Tensor.to:
            args = [META if _is_cuda(value) else value for value in args]
        if _is_cuda(kwargs.get("device")):
            kwargs["device"] = META
        if on_device and func is Tensor.new_tensor:
            func, args, kwargs = torch.tensor, args[1:], {"dtype": args[0].dtype, "device": META} | kwargs
        if func in _FROM_DATA and kwargs.get("device") == META and not isinstance(args[0], Tensor):
            return func(*args, **kwargs | {"device": CPU}).to(META)
        if on_device and func in (Tensor.__getitem__, Tensor.__setitem__):
            index = tuple(map(_index, args[1])) if isinstance(args[1], tuple) else _index(args[1])
            values = [value if isinstance(value, Tensor) else args[0].new_full((), value) for value in args[2:]]
            args = [args[0], index, *values]
        return func(*args, **kwargs)


def _index(value):
    return torch.as_tensor(value) if isinstance(value, list | np.ndarray) else value
