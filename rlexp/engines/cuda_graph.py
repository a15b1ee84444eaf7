"""The GPU engine: record a function's kernels once, and replay them with one call."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rlexp.core.device_queue import DEVICE_QUEUE, lay_out
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines.guards.host_reads import without_needless_reads
from rlexp.engines.guards.user_code import at, garbage_collection_paused, is_users_frame, place_in
from rlexp.engines.program import CaptureError, Function, Rows, Scan, Tensors, store

_WARM_UP_RUNS = 3  # cuBLAS and the allocator set themselves up lazily, which a capture may not contain


class _Block:
    """Named arrays in one block of bytes on the host, and the same on the device, so that one copy moves them all."""

    def __init__(self, examples: Mapping[str, np.ndarray], device: torch.device) -> None:
        slots, size = lay_out(list(examples.values()))
        self.slots = dict(zip(examples, slots, strict=True))
        self.on_host = np.zeros(size, np.uint8)
        self.arrays = {name: slot.on_host(self.on_host) for name, slot in self.slots.items()}
        for name, example in examples.items():
            self.arrays[name][...] = example
        self.on_device = torch.from_numpy(self.on_host).to(device, copy=True)
        self.tensors = {name: slot.on_device(self.on_device) for name, slot in self.slots.items()}


class CudaGraph:
    """A run with no outputs waits in the device's queue until a result is needed."""

    def __init__(
        self,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        device: torch.device,
        also_written: Sequence[torch.Tensor] = (),
    ) -> None:
        DEVICE_QUEUE.flush()
        self._inputs, self._outputs = _Block(inputs, device), _Block({}, device)
        self.inputs, self._device = self._inputs.arrays, self._inputs.on_device.device
        self._function, self._state = function, state  # a graph holds only addresses, and these keep them its own

        # Warming up runs real updates, so everything that they touch is put back afterwards.
        written = [*state.values(), *also_written]
        originals = [tensor.clone() for tensor in written]
        generators = GLOBAL_GENERATORS.state_dict()
        try:
            side_stream = torch.cuda.Stream(device)
            side_stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(side_stream):
                for _ in range(_WARM_UP_RUNS):
                    outputs = self._step()
                examples = {name: tensor.detach().cpu().numpy() for name, tensor in outputs.items()}
                self._outputs = _Block(examples, device)
                self._graph = _captured(self._step, self._device)
        except RuntimeError as error:
            raise CaptureError(_cause(error)) from error
        finally:
            torch.cuda.synchronize(device)
            for tensor, original in zip(written, originals, strict=True):
                tensor.copy_(original)
            GLOBAL_GENERATORS.load_state_dict(generators)

    def _step(self) -> Tensors:
        with without_needless_reads():
            changed, outputs = self._function(dict(self._state), dict(self._inputs.tensors))
            for name, tensor in self._outputs.tensors.items():
                tensor.copy_(outputs[name].detach())
            store(self._state, changed)
        return outputs

    def run(self) -> Mapping[str, np.ndarray]:
        DEVICE_QUEUE.add(self._device, partial(self._replay, {}, None), self._inputs.on_host[None])
        if self._outputs.arrays:
            DEVICE_QUEUE.flush()
            torch.from_numpy(self._outputs.on_host).copy_(self._outputs.on_device)
        return self._outputs.arrays

    def scan(self, length: int, rows: Rows, into: Rows) -> Scan:
        return Scan(self._runs, rows, into)

    def _runs(self, rows: Rows, into: Rows, start: int, count: int) -> None:
        blocks, part, resident = np.tile(self._inputs.on_host, (count, 1)), slice(start, start + count), {}
        for name, values in rows.items():
            if isinstance(values, np.ndarray):
                self._inputs.slots[name].on_host(blocks)[...] = values[part]
            else:
                resident[name] = values[part]
        keep = partial(self._keep, {name: target[part] for name, target in into.items()}) if into else None
        DEVICE_QUEUE.add(self._device, partial(self._replay, resident, keep), blocks)
        if any(isinstance(target, np.ndarray) for target in into.values()):
            DEVICE_QUEUE.flush()

    def _replay(self, resident: Tensors, keep: Callable[[Tensor], None] | None, blocks: Tensor) -> None:
        """`blocks` is (runs, bytes of the inputs), and `keep` gets (runs, bytes of the outputs)."""
        outputs = self._outputs.on_device
        results = outputs.new_empty((len(blocks), len(outputs) if keep else 0))
        for row, block in enumerate(blocks.unbind()):
            if len(resident) < len(self.inputs):
                self._inputs.on_device.copy_(block)
            for name, values in resident.items():
                self._inputs.tensors[name].copy_(values[row])
            self._graph.replay()
            if keep:
                results[row].copy_(outputs)
        if keep:
            keep(results)

    def _keep(self, into: Rows, results: Tensor) -> None:
        for name, target in into.items():
            values = self._outputs.slots[name].on_device(results)
            (torch.from_numpy(target) if isinstance(target, np.ndarray) else target).copy_(values)


def _cause(error: RuntimeError) -> str:
    """The error's first line, and the user's last line on its way."""
    places = [
        place_in(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_users_frame(frame)
    ]
    return at(str(error).strip().partition("\n")[0].rstrip(".") + "," * bool(places), "".join(places[-1:]))


def _captured(step: Callable[[], object], device: torch.device) -> torch.cuda.CUDAGraph:
    """Record `step` on the current stream.

    `torch.cuda.graph` is not used. When a capture fails, it leaves its stream current, and raises "a previous error"
    in place of that error.
    """
    torch.cuda.synchronize(device)
    torch.cuda.empty_cache()  # a graph has a memory pool of its own, and nothing can be freed during a capture
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    with garbage_collection_paused():  # it could destroy an earlier run's graph, which voids a capture
        graph.capture_begin(pool)
        try:
            step()
        except BaseException:
            with suppress(RuntimeError):
                _end_capture(graph, pool, device)
            raise
        _end_capture(graph, pool, device)
    return graph


def _end_capture(graph: torch.cuda.CUDAGraph, pool: tuple[int, int], device: torch.device) -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        # PyTorch gave up before telling its allocator and its generator that the capture is over. The generator
        # would refuse every later draw, and only the end of a capture that succeeds releases it.
        with suppress(RuntimeError):  # a version that has told the allocator objects to hearing it twice
            torch._C._cuda_endAllocateToPool(device.index, pool)
        harmless = torch.cuda.CUDAGraph()
        harmless.capture_begin()
        torch.zeros(1, device=device)
        harmless.capture_end()
        raise
