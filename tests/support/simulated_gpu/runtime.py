"""The simulated device's streams, graphs, generator and memory, which fail where CUDA's and PyTorch's do."""

import contextlib
import itertools
import weakref
from functools import partial

import torch
from torch.utils._python_dispatch import _disable_current_modes

__name__ = "torch.simulated_gpu"  # a message that names the user's line passes over this, as over PyTorch
_VOIDED = "CUDA error: operation failed due to a previous error during capture"


class Stream:
    def __init__(self, runtime, device=None):
        self._runtime = runtime

    def wait_stream(self, other):
        if self._runtime.busy_stream is other:
            self._runtime.busy_stream = self


class Event:
    def __init__(self, runtime, enable_timing=False):
        self._runtime, self._timed, self._at = runtime, enable_timing, None

    def record(self):
        self._at = self._runtime.seconds + self._runtime.unfinished_replays

    def elapsed_time(self, end):
        if not (self._timed and end._timed) or None in (self._at, end._at) or end._at > self._runtime.seconds:
            raise RuntimeError("Both events must be timed, recorded and completed before calculating elapsed time.")
        return 1000 * (end._at - self._at)


class Graph:
    """It records kernels with the memory that they used, and replays them on that memory with no other Python."""

    def __init__(self, runtime):
        self._runtime, self._kernels, self._complete = runtime, [], False
        self._memory_before = {}
        self.void = False

    def capture_begin(self, pool=None, **options):
        runtime = self._runtime
        if runtime.stream is runtime.default_stream:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        if runtime.capture is not None:
            raise RuntimeError("CUDA error: the operation cannot be performed in the present state")
        self._stream, self._pool, self._generator_before = runtime.stream, pool or object(), runtime.generator_state
        runtime.capture, runtime.generator_in_capture_mode = self, True
        runtime.open_pools.add(self._pool)

    def note_inputs(self, tensors):
        """A real capture runs nothing. Here a kernel must run to give its shapes, and is undone at the end."""
        if self.void:
            raise RuntimeError(_VOIDED)
        for storage in (tensor.untyped_storage() for tensor in tensors):
            if storage.data_ptr() not in self._memory_before:
                self._memory_before[storage.data_ptr()] = storage, storage.clone()

    def record(self, kernel, results):
        self._kernels.append((kernel, results))

    def capture_end(self):
        runtime = self._runtime
        if runtime.stream is not self._stream:
            raise RuntimeError("Capture must end on the same stream it began on.")
        runtime.capture, runtime.generator_state = None, self._generator_before
        with _unobserved():
            for storage, before in self._memory_before.values():
                storage.copy_(before)
        self._memory_before.clear()
        if self.void:  # PyTorch raises here, before it has told its allocator and its generator
            raise RuntimeError(_VOIDED)
        runtime.close_pool(0, self._pool)
        runtime.generator_in_capture_mode, self._complete = False, True

    def replay(self):
        if not self._complete:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self._runtime.launch()
        self._runtime.unfinished_replays += 1
        with _unobserved(), torch.no_grad():
            for kernel, results in self._kernels:
                fresh = kernel()
                for result, value in zip(results, fresh if isinstance(fresh, tuple | list) else [fresh], strict=True):
                    if result is not value and result is not None:
                        result.copy_(value)

    def __del__(self):
        if self._complete and self._runtime.capture is not None:
            self._runtime.capture.void = True


@contextlib.contextmanager
def _unobserved():
    """What happens inside the device is seen by no mode."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


class Runtime:
    def __init__(self):
        self.default_stream = self.stream = Stream(self)
        self.busy_stream = None  # the one with work that nothing has waited for
        self.capture = None
        self.open_pools = set()
        self.generator_state, self.generator_in_capture_mode = torch.Generator().get_state(), False
        self.unfinished_replays = 0
        self.seconds = 0.0  # a clock that moves only while the host waits: one second for each replay
        self.memory, self.taken_by_others = 8 << 30, 0
        self._allocated = self._reserved = 0
        self._sync_debug_mode = "default"

    def launch(self):
        """It is stricter than CUDA, which lets two streams work at once and leaves the race to chance."""
        if self.busy_stream not in (None, self.stream):
            raise AssertionError("A stream began work without waiting for the work of another.")
        self.busy_stream = self.stream

    def wait(self):
        """The host waits for the device."""
        if self.capture is not None:
            self.capture.void = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        if self._sync_debug_mode == "error":
            raise RuntimeError("called a synchronizing CUDA operation")
        self.seconds += self.unfinished_replays
        self.busy_stream, self.unfinished_replays = None, 0

    def draw(self, kernel):
        """Run a random kernel on the device's own generator."""
        if self.generator_in_capture_mode and self.capture is None:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        on_host = torch.get_rng_state()
        torch.set_rng_state(self.generator_state)
        try:
            return kernel()
        finally:
            self.generator_state = torch.get_rng_state()
            torch.set_rng_state(on_host)

    def allocate(self, storage):
        """As in PyTorch, memory that was freed stays with the process until `empty_cache`."""
        size = storage.nbytes()
        if self._allocated + size > self.memory - self.taken_by_others:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size / 2**20:.2f} MiB.")
        self._allocated += size
        self._reserved = max(self._reserved, self._allocated)
        weakref.finalize(storage, self._free, size)

    def _free(self, size):
        self._allocated -= size

    def close_pool(self, device, pool):
        if pool not in self.open_pools:
            raise RuntimeError("endAllocatePool: not currently recording to mempool_id")
        self.open_pools.remove(pool)

    def _empty_cache(self):
        if self.open_pools:
            raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")
        self._reserved = self._allocated

    @contextlib.contextmanager
    def _on_stream(self, stream):
        before, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = before

    def _get_rng_state(self, device=None):
        if self.capture is not None:
            raise RuntimeError("Cannot call CUDAGeneratorImpl::current_seed during CUDA graph capture.")
        return self.generator_state.clone()

    def _set_rng_state(self, state, device=None):
        self.generator_state = state.clone()

    def _seed(self, seed):
        self.generator_state = torch.Generator().manual_seed(seed).get_state()

    def torch_cuda(self):
        """What stands in for the members of `torch.cuda`. PyTorch's own `torch.cuda.graph` works on top of these."""
        pools = itertools.count(1)
        return {
            "is_available": lambda: True,
            "is_initialized": lambda: True,
            "init": lambda: None,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "get_device_name": lambda device=None: "Simulated GPU",
            "device": lambda device: contextlib.nullcontext(),
            "Stream": partial(Stream, self),
            "Event": partial(Event, self),
            "stream": self._on_stream,
            "current_stream": lambda device=None: self.stream,
            "default_stream": lambda device=None: self.default_stream,
            "synchronize": lambda device=None: self.wait(),
            "set_sync_debug_mode": partial(setattr, self, "_sync_debug_mode"),
            "CUDAGraph": partial(Graph, self),
            "graph_pool_handle": lambda: (0, next(pools)),
            "is_current_stream_capturing": lambda: self.capture is not None,
            "get_rng_state": self._get_rng_state,
            "set_rng_state": self._set_rng_state,
            "manual_seed": self._seed,
            "manual_seed_all": self._seed,
            "mem_get_info": lambda device=None: (self.memory - self.taken_by_others - self._reserved, self.memory),
            "empty_cache": self._empty_cache,
        }
