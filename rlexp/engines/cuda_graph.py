"""The GPU engine: record a function's kernels once, and replay them with one call."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines.capture.host_reads import forbidding_host_reads
from rlexp.engines.program import CaptureError, Function, Tensors, store

_WARM_UP_RUNS = 3  # cuBLAS and the allocator set themselves up lazily, which a capture may not contain
_ALIGNMENT = 256


class CudaGraph:
    def __init__(
        self,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        device: torch.device,
        also_written: Sequence[torch.Tensor] = (),
    ) -> None:
        # All inputs share one block, so that a run needs one transfer. The block is pageable: the driver
        # has then read it by the time the copy returns, and the host may fill it for the next run at once.
        sizes = [-(-example.nbytes // _ALIGNMENT) * _ALIGNMENT for example in inputs.values()]
        starts = np.cumsum([0, *sizes]).tolist()
        self._host_block = torch.zeros(starts[-1], dtype=torch.uint8)
        self._device_block = torch.zeros_like(self._host_block, device=device)
        self.inputs = {name: view.numpy() for name, view in _views(self._host_block, inputs, starts).items()}
        for name, example in inputs.items():
            self.inputs[name][...] = example
        self._device_block.copy_(self._host_block)
        device_inputs = _views(self._device_block, inputs, starts)

        def step() -> Tensors:
            with forbidding_host_reads():
                changed, outputs = function(dict(state), dict(device_inputs))
                outputs = {name: tensor.detach().clone() for name, tensor in outputs.items()}
                store(state, changed)
            return outputs

        # Warming up runs real updates, so everything that they touch is put back afterwards.
        written = [*state.values(), *also_written]
        originals = [tensor.clone() for tensor in written]
        generators = GLOBAL_GENERATORS.state_dict()
        try:
            side_stream = torch.cuda.Stream(device)
            side_stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(side_stream):
                for _ in range(_WARM_UP_RUNS):
                    step()
            torch.cuda.current_stream(device).wait_stream(side_stream)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=side_stream):
                self._outputs = step()
        except RuntimeError as error:
            raise CaptureError(str(error).strip().splitlines()[0].rstrip(".")) from error
        finally:
            torch.cuda.synchronize(device)
            for tensor, original in zip(written, originals, strict=True):
                tensor.copy_(original)
            GLOBAL_GENERATORS.load_state_dict(generators)

    def run(self) -> Mapping[str, np.ndarray]:
        self._device_block.copy_(self._host_block, non_blocking=True)
        self._graph.replay()
        return {name: tensor.cpu().numpy() for name, tensor in self._outputs.items()}


def _views(block: torch.Tensor, examples: Mapping[str, np.ndarray], starts: list[int]) -> Tensors:
    return {
        name: block[start : start + example.nbytes]
        .view(torch.from_numpy(np.zeros(0, example.dtype)).dtype)
        .view(example.shape)
        for (name, example), start in zip(examples.items(), starts, strict=False)
    }
