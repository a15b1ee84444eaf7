"""What a CUDA graph computes, and what becomes of a capture that goes wrong."""

import gc

import numpy as np
import pytest
import torch

from rlexp.core.errors import RequestError
from rlexp.engines import Engine
from tests.support.parity import graph_of

GPU = torch.device("cuda", 0)
EXAMPLE = {"flag": np.array([True]), "by": np.array([1.0, 2.0])}


def counting(state, inputs):
    return {"count": state["count"] + inputs["by"].sum()}, {"flag": inputs["flag"], "before": state["count"]}


def compiled(function, engine="cuda_graph", also_written=()):
    state = {"count": torch.zeros((), dtype=torch.float64, device=GPU)}
    return Engine(engine, GPU).compile("the update", function, state, EXAMPLE, also_written), state


def test_warming_up_leaves_no_trace():
    priorities, generator = torch.zeros(2, device=GPU), torch.cuda.get_rng_state()

    def function(state, inputs):
        return counting(state, inputs | {"by": priorities.add_(1) + torch.rand(2, device=GPU).floor()})

    program, state = compiled(function, also_written=[priorities])
    assert (state["count"].item(), priorities.tolist()) == (0, [0, 0])
    assert torch.equal(torch.cuda.get_rng_state(), generator)
    program.run()
    assert (state["count"].item(), priorities.tolist()) == (2, [1, 1])


@pytest.mark.parametrize("engine", ["cuda_graph", "eager"])
def test_runs_and_repeats_take_the_inputs_of_their_own_time(engine):
    program, state = compiled(counting, engine)
    program.scan(2, {"by": np.array([[10.0, 20.0], [30.0, 40.0]])}, {})(0, 2)
    program.inputs["by"][:] = [5, 6]
    program.scan(3, {"flag": np.ones((3, 1), bool)}, {})(0, 3)
    program.inputs["by"][:], program.inputs["flag"][:] = [7, 8], False
    assert {name: value.tolist() for name, value in program.run().items()} == {"flag": [False], "before": 133}
    assert state["count"].item() == 148


def uploading(state, inputs):
    return counting(state, inputs | {"by": inputs["by"] + torch.ones(2).to(GPU)})


def waiting(state, inputs):
    torch.cuda.synchronize()
    return counting(state, inputs | {"by": inputs["by"] + 1})


@pytest.mark.parametrize("function", [uploading, waiting])
def test_a_failed_capture_names_its_cause_and_leaves_the_device_usable(function, caplog):
    with pytest.raises(RequestError, match=r"cannot capture the update: .*(not permitted|CUDA graph capture)") as error:
        compiled(function)
    assert "previous error" not in str(error.value) and "test_capture_faults.py" in str(error.value)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert torch.rand(2, device=GPU).max() < 1
    program, state = compiled(function, "auto")
    program.run()
    assert state["count"].item() == 5 and "runs eagerly" in caplog.text
    assert compiled(counting)[0].run()["flag"].tolist() == [True]


def test_an_interrupt_ends_the_capture():
    def interrupted(state, inputs):
        results = counting(state, inputs)
        if torch.cuda.is_current_stream_capturing():
            raise KeyboardInterrupt
        return results

    with pytest.raises(KeyboardInterrupt):
        compiled(interrupted)
    assert gc.isenabled() and compiled(counting)[0].run()["before"] == 0


def test_an_earlier_runs_graph_is_not_collected_during_a_capture(monkeypatch):
    earlier, begin = [], torch.cuda.CUDAGraph

    def graph_whose_capture_finds_garbage():
        gc.collect()  # what is left is then young, so the next collection of any kind comes to it
        earlier.append([earlier.pop()])
        earlier[0].append(earlier[0])
        earlier.clear()
        return begin()

    earlier.append(graph_of(compiled(counting)[0])._graph)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", graph_whose_capture_finds_garbage)

    def allocating(state, inputs):
        assert len([[] for _ in range(10 * gc.get_threshold()[0])])
        return counting(state, inputs)

    assert compiled(allocating)[0].run()["before"] == 0
