"""The GPU path on meta tensors, which have a device and a shape but no values.

Mixing one with a host tensor raises, as on a GPU, and so does any read of a value. CUDA's stream and graph
calls are mocked, so this shows placement and capturability, and nothing about real kernels.
"""

import contextlib
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlexp.agents.bulk import Bulk
from rlexp.buffers.placement import place
from rlexp.core.errors import RequestError
from rlexp.engines import Engine, choice
from rlexp.engines.cuda_graph import CudaGraph
from rlexp.run.hardware import choose_device
from tests.support.parts import loop_of
from tests.support.variants import NEURAL_VARIANTS


class OnDeviceOnly(TorchDispatchMode):
    """While CUDA captures, no operation may touch the host's memory."""

    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        copies = "copy" in func.__name__
        assert all(tensor.is_meta or (tensor.ndim == 0 and not copies) for tensor in tensors), f"{func} uses the host"
        OnDeviceOnly.operations += 1
        return result


@pytest.fixture
def cuda(monkeypatch):
    for name in ("Stream", "CUDAGraph", "current_stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: contextlib.nullcontext())
    monkeypatch.setattr(choice, "_native_engine", lambda device: "cuda_graph")
    return torch.cuda


@pytest.mark.parametrize("name", NEURAL_VARIANTS)
def test_everything_stays_on_the_device_and_is_capturable(name, cuda, monkeypatch):
    monkeypatch.setattr(cuda, "graph", lambda graph, stream: OnDeviceOnly())
    monkeypatch.setattr("rlexp.engines.cuda_graph._WARM_UP_RUNS", 0)
    monkeypatch.setattr(Bulk, "__call__", lambda self, rows: [np.zeros((1, *self._program._outputs["0"].shape[1:]))])
    OnDeviceOnly.operations = 0
    agent = loop_of(*NEURAL_VARIANTS[name](), "engine=cuda_graph", device="meta").agent
    storage = next(vars(agent)[name] for name in ("buffer", "_table", "demonstrations") if name in vars(agent)).columns
    assert all(tensor.is_meta for tensor in [*agent.updater.state.values(), *storage.values()])
    assert OnDeviceOnly.operations > 100
    for program, _ in agent.updater._programs.values():
        assert isinstance(program, CudaGraph) and not program._outputs  # nothing comes back to the host
        assert {key for key in program.inputs if key.startswith("batch.")} <= {
            "batch.index",
            "batch.uniform",
            "batch.beta",
            *(["batch.goal", "batch.reward", "batch.terminated"] if name.endswith("-her") else []),
        }


def counting(state, inputs):
    return {"count": state["count"] + inputs["by"].sum()}, {"flag": inputs["flag"]}


EXAMPLE = {"flag": np.array([True]), "by": np.array([1.0, 2.0])}


def test_warming_up_leaves_no_trace(cuda):
    state, priorities = {"count": torch.zeros((), dtype=torch.float64)}, torch.zeros(2)
    function = lambda state, inputs: counting(state, inputs | {"by": inputs["by"] + priorities.add_(1)})  # noqa: E731
    program = CudaGraph(function, state, EXAMPLE, torch.device("cpu"), [priorities])
    assert (state["count"].item(), priorities.tolist()) == (0, [0, 0])
    assert program.run()["flag"].tolist() == [True]
    cuda.CUDAGraph.return_value.replay.assert_called_once()


def test_inputs_reach_the_device_through_one_block(cuda):
    seen = {}
    program = CudaGraph(lambda state, inputs: (seen.update(inputs) or {}, {}), {}, EXAMPLE, torch.device("cpu"))
    program.inputs["by"][:], program.inputs["flag"][:] = [5, 6], False
    assert seen["by"].tolist() == [1, 2]
    program.run()
    assert (seen["by"].tolist(), seen["flag"].tolist()) == ([5, 6], [False])


def test_a_failed_capture_falls_back_with_the_state_intact(cuda, monkeypatch, caplog):
    monkeypatch.setattr(cuda, "graph", mock.Mock(side_effect=RuntimeError("operation not permitted when capturing")))
    state, cpu = {"count": torch.zeros((), dtype=torch.float64)}, torch.device("cpu")
    with pytest.raises(RequestError, match="engine=cuda_graph cannot capture the update: operation not permitted"):
        Engine("cuda_graph", cpu).compile("the update", counting, state, EXAMPLE)
    engine = Engine("auto", cpu)
    engine.compile("the update", counting, state, EXAMPLE).run()
    assert (engine.name, state["count"].item()) == ("eager", 3)
    assert "runs eagerly" in caplog.text and "operation not permitted" in caplog.text


def test_asking_for_a_gpu_that_is_not_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(RequestError, match=r"device=cuda needs a GPU.*Use device=cpu"):
        choose_device("cuda")
    with pytest.raises(RequestError, match="engine=cuda_graph cannot run on device=cpu"):
        Engine("cuda_graph", torch.device("cpu"))


def test_replay_stays_on_the_gpu_if_it_fits(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (4e9, 8e9))
    gpu = torch.device("cuda", 0)
    assert [place("auto", gpu, 1e9), place("auto", gpu, 3e9), place("cuda", gpu, 3e9), place("cpu", gpu, 1)] == [
        gpu,
        None,
        gpu,
        None,
    ]
    with pytest.raises(RequestError, match=r"needs 5\.0 GB, and the GPU has 4\.0 GB"):
        place("cuda", gpu, 5e9)
