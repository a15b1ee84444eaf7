"""The least time that a workload could take: its environment alone, plus its products at the processor's best rate."""

from collections import Counter
from functools import partial
from time import perf_counter
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode
from workloads import Workload

import rlexp
from rlexp.engines import Engine
from rlexp.engines.program import Scan


def seconds(workload: Workload, device: str) -> float:
    operations, folder = _count_operations(workload)
    return operations / _best_rate(device) + _environment_seconds(rlexp.load_env(folder), workload.steps)


def _count_operations(workload: Workload) -> tuple[int, Any]:
    """Of the products and convolutions in every program that a run calls."""
    totals: Counter[str] = Counter()
    compile_program = Engine.compile

    def counting(engine: Engine, label: str, function: Any, state: Any, inputs: Any, *rest: Any, **keys: Any) -> Any:
        with FlopCounterMode(display=False) as counter:
            copies = {name: tensor.clone() for name, tensor in state.items()}
            function(copies, {name: torch.tensor(array) for name, array in inputs.items()})
        program = compile_program(engine, label, function, state, inputs, *rest, **keys)
        operations = counter.get_total_flops()

        def scan(*arguments: Any) -> Any:
            runs = program.scan(*arguments)
            return Scan(lambda start, count: (totals.update({label: count * operations}), runs(start, count))[1])

        return SimpleNamespace(
            inputs=program.inputs, run=lambda: (totals.update({label: operations}), program.run())[1], scan=scan
        )

    with mock.patch.object(Engine, "compile", counting):
        folder = rlexp.train(*workload.overrides(), "device=cpu", "env.vector=sync").folder
    return totals.total(), folder


def _best_rate(device: str) -> float:
    """Operations a second in a large product on all cores, by the faster of PyTorch and NumPy."""
    a = torch.rand(1536, 1536, device=device)
    rates = []
    for product in [partial(torch.mm, a, a), *([partial(a.numpy().dot, a.numpy())] if device == "cpu" else [])]:
        for _ in range(20):
            began = perf_counter()
            float(product()[0, 0])  # which waits for a GPU
            rates.append(2 * len(a) ** 3 / (perf_counter() - began))
    return max(rates)


def _environment_seconds(env: Any, steps: int) -> float:
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)
    began = perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return perf_counter() - began
