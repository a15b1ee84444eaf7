"""Choosing an engine, and falling back when it cannot capture a function."""

import logging
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import torch

from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.core.errors import RequestError
from rlexp.engines.program import CaptureError, EagerProgram, Function, Program, Tensors

log = logging.getLogger(__name__)

EngineName = Literal["auto", "eager", "cpu_graph", "cuda_graph"]


def _native_engine(device: torch.device) -> EngineName:
    return "cuda_graph" if device.type == "cuda" else "cpu_graph"


class Engine:
    def __init__(self, name: EngineName, device: torch.device, threads: int = 1) -> None:
        native = _native_engine(device)
        if name not in ("auto", "eager", native):
            raise RequestError(f"engine={name} cannot run on device={device}. Use engine={native} or auto.")
        self.device, self.threads = device, threads
        self.may_fall_back = name == "auto"
        self._kind = native if name == "auto" else name
        self.fallbacks: dict[str, str] = {}  # what runs eagerly, and why

    @property
    def name(self) -> str:
        """The engine that does the work: `eager` once any function has fallen back."""
        return "eager" if self.fallbacks else self._kind

    def settle(self) -> None:
        """Launch every run and buffer write that waits, so that whatever PyTorch does next comes after them."""
        DEVICE_QUEUE.flush()

    def compile(
        self,
        label: str,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        also_written: Sequence[torch.Tensor] = (),
        light: bool = False,
    ) -> Program:
        """`inputs` are examples. `also_written` are device tensors that the function changes in place.

        A `light` function is too small to gain from threads.
        """
        self.settle()
        try:
            if self._kind == "cpu_graph":
                from rlexp.engines.cpu_graph import CpuGraph

                return CpuGraph(function, state, inputs, 1 if light else self.threads)
            if self._kind == "cuda_graph":
                from rlexp.engines.cuda_graph import CudaGraph

                return CudaGraph(function, state, inputs, self.device, also_written)
        except CaptureError as error:
            self.fall_back(label, str(error))
        return EagerProgram(function, state, inputs, self.device)

    def fall_back(self, label: str, reason: str) -> None:
        """Note that `label` will run eagerly, or refuse if the user named the engine."""
        if self._kind == "eager":
            return
        if not self.may_fall_back:
            raise RequestError(
                f"engine={self._kind} cannot capture {label}: {reason}. Use engine=auto or engine=eager."
            )
        if label not in self.fallbacks:
            log.warning(f"{self._kind} cannot capture {label}, which runs eagerly on {self.device}: {reason}.")
        self.fallbacks[label] = reason
