"""Choosing an engine, and falling back when it cannot capture a function."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Literal

import numpy as np
import torch

from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.core.errors import RequestError
from rlexp.core.tree import Tree
from rlexp.engines.guarded import AuditClock, GuardedProgram
from rlexp.engines.guards.audit import Audit, Sections
from rlexp.engines.guards.rehearsal import Rehearsal, rehearse
from rlexp.engines.guards.user_code import muted
from rlexp.engines.program import CaptureError, EagerProgram, Function, Program, Replay, Tensors
from rlexp.engines.randomness import KEY, Keyed, KeyedProgram, blank_key, own_stream

log = logging.getLogger(__name__)

EngineName = Literal["auto", "eager", "cpu_graph", "cuda_graph"]


class Engine:
    own_stream = staticmethod(own_stream)

    def __init__(self, name: EngineName, device: torch.device, threads: int = 1) -> None:
        native: EngineName = "cuda_graph" if device.type == "cuda" else "cpu_graph"
        if name not in ("auto", "eager", native):
            raise RequestError(f"engine={name} cannot run on device={device}. Use engine={native} or auto.")
        self.device, self.threads = device, threads
        self.may_fall_back = name == "auto"
        self._kind = native if name == "auto" else name
        self.replays: dict[str, Replay] = {}  # by label
        self.audits = AuditClock()
        self.roots: list[object] = []
        """The objects whose attributes the functions read, such as a learner."""
        self.watch_everything = True
        """Without it, only a function that meets the user's code looks for changed attributes before every run."""
        self._guarded: list[tuple[str, GuardedProgram]] = []
        self._unsaved: dict[str, str] = {}  # what changes outside the state, and what changes it
        self._gave_way: dict[str, str] = {}  # what fell back while it ran, and why

    @property
    def fallbacks(self) -> dict[str, str]:
        """What runs eagerly though it was meant not to, and why."""
        return {label: reason for label, (way, reason) in self.replays.items() if way == "eager" and reason}

    @property
    def name(self) -> str:
        """The engine that does the work: `eager` once any function has fallen back."""
        return "eager" if self.fallbacks else self._kind

    def settle(self) -> None:
        """Launch every run and buffer write that waits, so that whatever PyTorch does next comes after them."""
        DEVICE_QUEUE.flush()

    def rehearse(
        self,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        also_written: Sequence[torch.Tensor] = (),
    ) -> Rehearsal:
        """Run it once, unheard and leaving no trace."""
        self.settle()
        tensors = {name: torch.from_numpy(np.array(example)).to(self.device) for name, example in inputs.items()}
        plain = function.function if isinstance(function, Keyed) else function
        roots = [*self.roots, plain] if isinstance(plain, FunctionType) else self.roots
        return rehearse(function, state, tensors, roots, also_written)

    def could_capture(self, function: Function, state: Tensors, inputs: Mapping[str, np.ndarray]) -> bool:
        """As far as the function itself goes, so the answer is the same on every engine."""
        return self.rehearse(Keyed(function), state, {**inputs, **blank_key()}).obstacle is None

    def compile(
        self,
        label: str,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        also_written: Sequence[torch.Tensor] = (),
        light: bool = False,
        sections: Sections | None = None,
    ) -> Program:
        """`inputs` are examples. `also_written` are device tensors that the function changes in place.

        A `light` function is too small to gain from threads.
        """
        keyed = Keyed(function)
        recorded = self.rehearse(keyed, state, {**inputs, **blank_key()}, also_written)
        if recorded.unsaved:
            self._unsaved.setdefault(recorded.unsaved, label)
        if keyed.draws:
            function, inputs = keyed, {**inputs, **blank_key()}
        program: Program = EagerProgram(function, state, inputs, self.device)
        if self._kind == "eager":
            self.replays[label] = Replay("eager")
        elif (graph := self._captured(label, function, state, inputs, also_written, light, recorded)) is not None:
            eager = EagerProgram(function, state, graph.inputs, self.device, shares_inputs=True)
            program = GuardedProgram(
                graph,
                eager,
                Audit(graph, eager, state, recorded.changes, also_written, sections or {}),
                recorded,
                lambda: self.rehearse(keyed, state, blank_key() | graph.inputs, also_written),
                self.audits,
                partial(self._give_way, label),
                self.watch_everything,
            )
            self._guarded.append((label, program))
        return KeyedProgram(program) if KEY in inputs else program

    def _captured(
        self,
        label: str,
        function: Function,
        state: Tensors,
        inputs: Mapping[str, np.ndarray],
        also_written: Sequence[torch.Tensor],
        light: bool,
        recorded: Rehearsal,
    ) -> Program | None:
        try:
            if reason := recorded.obstacle or self.fallbacks.get(label):
                raise CaptureError(reason)
            with muted():
                if self._kind == "cpu_graph":
                    from rlexp.engines.cpu_graph import CpuGraph

                    graph = CpuGraph(function, state, inputs, 1 if light else self.threads)
                    if graph.replay.reason or label not in self.replays:  # of a label's graphs, the slowest way
                        self.replays[label] = graph.replay
                    return graph
                from rlexp.engines.cuda_graph import CudaGraph

                self.replays[label] = Replay("a CUDA graph")
                return CudaGraph(function, state, inputs, self.device, also_written)
        except CaptureError as error:
            self.fall_back(label, str(error))
            return None

    def fall_back(self, label: str, reason: str) -> None:
        """Run everything called `label` eagerly from now on, or refuse if the user named the engine."""
        if self._kind == "eager":
            return
        if not self.may_fall_back:
            raise RequestError(
                f"engine={self._kind} cannot capture {label}: {reason}. Use engine=auto or engine=eager."
            )
        if reason not in self.fallbacks.values():
            log.warning(f"{self._kind} cannot capture {label}, which runs eagerly on {self.device}: {reason}.")
        self.replays[label] = Replay("eager", reason)
        for name, program in self._guarded:
            if name == label:
                program.go_eager()

    def _give_way(self, label: str, reason: str) -> None:
        self.fall_back(label, reason)
        self._gave_way[label] = reason

    def state_dict(self) -> Tree:
        """Eager rounds differently, so what had come to run so must do so again after a resume."""
        return {"gave_way": dict(self._gave_way)}

    def load_state_dict(self, state: Tree) -> None:
        for what, label in self._unsaved.items():
            log.warning(
                f"Checkpoints do not hold {what}, which {label} changes, so this run may differ from one that was "
                "never stopped. Keep it in the state, as a Scalar, a Network or a registered buffer."
            )
        for label, reason in state["gave_way"].items() if self.may_fall_back else ():
            self._give_way(label, reason)
