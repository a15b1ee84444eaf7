"""Machine code on several threads gives the bits that it gives on one."""

import ctypes
import gc
import threading
import time
import weakref
from queue import SimpleQueue

import numpy as np
import pytest
import torch

from rlexp.engines.cpu_graph import CpuGraph
from rlexp.engines.native import splitting, thread_pool
from rlexp.engines.native.values import Buffer, Kernel, dense, sliced
from tests.support.parity import graph_of
from tests.support.parts import advance, state_of, trainer_of
from tests.support.random_programs import random_program
from tests.support.variants import VARIANTS

pytestmark = pytest.mark.skipif(not thread_pool.AVAILABLE, reason="machine code has one thread on this system")


@pytest.fixture(autouse=True)
def _own_helpers(monkeypatch):
    monkeypatch.setattr(thread_pool, "_HELPERS", weakref.WeakValueDictionary())


@pytest.fixture
def _cut_everything(monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_ELEMENTS", 1)


def has_a_team(program):
    return isinstance(program.replayer.threads, thread_pool.ThreadPool)


def rounds_of(function, state, threads, rounds=4):
    program = CpuGraph(function, state, {}, threads)
    assert has_a_team(program) == (threads > 1)
    return [[program.run()["y"].tobytes(), *(x.numpy().tobytes() for x in state.values())] for _ in range(rounds)]


@pytest.mark.usefixtures("_cut_everything")
@pytest.mark.parametrize("seed", range(16))
def test_random_programs(seed):
    function, first_state = random_program(seed, [33, 48, 70, 128])
    assert rounds_of(function, first_state(), 2 + seed % 3) == rounds_of(function, first_state(), 1)


@pytest.mark.usefixtures("_cut_everything")
@pytest.mark.parametrize("shape", [(40, 3), (40, 2, 100), (35, 20, 3), (100, 40)])
def test_sums_keep_their_order(shape):
    def function(state, inputs):
        sums = [state["x"].sum(axis).flatten() for axis in range(len(shape))]
        return {}, {"y": torch.cat([*sums, state["x"].flatten(1).sum(1), state["x"].sum()[None]])}

    state = {"x": torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))}
    assert rounds_of(function, state, 2) == rounds_of(function, state, 1)


@pytest.mark.parametrize("name", ["sac", "td3", "rainbow", "dqn-pixels"])
@pytest.mark.one_in(2)
def test_training(name):
    states = []
    for threads in (1, 3):
        trainer = trainer_of(*VARIANTS[name](), "algo.net_arch=[128,136]", "algo.batch_size=100", f"threads={threads}")
        advance(trainer, 100)
        assert trainer.agent.updater.calls > 10
        programs = trainer.agent.updater._programs.values()
        assert all(has_a_team(graph_of(prepared.program)) == (threads > 1) for prepared in programs)
        states.append(state_of(trainer))
    np.testing.assert_equal(*states)


@pytest.mark.usefixtures("_cut_everything")
def test_the_caller_does_it_all_if_no_helper_comes_and_a_late_helper_does_nothing(monkeypatch):
    monkeypatch.setattr(thread_pool, "_help", lambda *arguments: None)
    state = {"x": torch.zeros(64, 64)}
    program = CpuGraph(lambda state, inputs: ({"x": state["x"] + 1}, {}), state, {}, threads=2)
    program.scan(3, {}, {})(0, 3)
    monkeypatch.undo()
    pool, calls = program.replayer.threads, SimpleQueue()
    slot = ctypes.c_void_p(pool._entry[1])
    (late := threading.Thread(target=thread_pool._help, args=(calls, slot, 1))).start()
    calls.put("come"), calls.put(None)
    time.sleep(0.05)
    slot.value = None
    late.join()
    assert state["x"].unique().tolist() == [3]


@pytest.mark.usefixtures("_cut_everything")
def test_helpers_end_with_their_program():
    before = set(threading.enumerate())
    program = CpuGraph(lambda state, inputs: ({"x": state["x"] + 1}, {}), {"x": torch.zeros(64, 64)}, {}, threads=3)
    program.run()
    helpers = set(threading.enumerate()) - before
    del program
    gc.collect()
    for helper in helpers:
        helper.join(30)
    assert [helper.is_alive() for helper in helpers] == [False, False]


def test_a_team_that_is_not_given_its_cores_pauses_for_ever_longer_until_it_is():
    cores, pauses = thread_pool.Cores(threads=2), []
    for given in (2.0, 1.1, 1.1, *[1.0] * 3, 1.9, 1.0):
        cores.note(now=100, wall=0.04, given=0.04 * given)
        cores.note(now=100, wall=0.04, given=0.04 * given)
        pauses.append(round(cores.shared_until - 100, 1))
    assert pauses == [0, 0.2, 0.8, 3.2, 5, 5, 0, 0.2]


@pytest.mark.usefixtures("_cut_everything")
def test_during_a_pause_no_helper_is_woken_and_no_bit_changes(monkeypatch):
    monkeypatch.setattr(thread_pool, "_help", lambda *arguments: None)  # so what they are sent stays in their queues
    function, first_state = random_program(3, [70, 128])
    program = CpuGraph(function, first_state(), {}, threads=2)
    (pool := program.replayer.threads).cores.shared_until = np.inf
    assert [program.run()["y"].tobytes() for _ in range(4)] == [y for y, *_ in rounds_of(function, first_state(), 1)]
    assert [helper.calls.empty() for helper in pool._helpers] == [True]


def test_a_kernel_waits_for_whatever_writes_its_memory_or_reads_what_it_overwrites():
    a, b, c = (dense((8,), np.dtype(np.float32), Buffer(32, np.zeros(8, np.float32))) for _ in range(3))

    def copy(source, target, start, length):
        return Kernel("map", sliced(target, 0, start, length), (sliced(source, 0, start, length),))

    kernels = [copy(a, b, 0, 4), copy(a, b, 4, 4), copy(a, c, 0, 8), copy(b, a, 3, 1), copy(c, b, 7, 1)]
    assert splitting.prerequisites(kernels).tolist() == [0, 0, 0, 3, 3]
    assert splitting.prerequisites([copy(a, b, 0, 4), copy(a, b, 4, 4), copy(b, c, 3, 1)]).tolist() == [0, 0, 1]
    assert splitting.prerequisites([copy(a, b, 0, 4), copy(c, b, 3, 4)]).tolist() == [0, 1]
