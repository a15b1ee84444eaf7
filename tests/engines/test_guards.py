"""What a replay would freeze is found, named by its line, and run as plain PyTorch runs it."""

import cProfile
import gc
import inspect
import itertools
import logging
import os
import random
import sys
import time
import uuid
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
import torch
from torch import nn

from rlexp.core.errors import RequestError
from rlexp.engines import Engine

CPU = torch.device("cpu")
SETTINGS = {"scale": 1.0}
SCALE = 1.0


@dataclass(slots=True)
class Slotted:
    scale: float = 1.0


class Owner:
    default = 1.0

    def __init__(self):
        self.calls, self.scale, self.running, self.history = 0, 1.0, torch.zeros(()), deque([0.0], 3)
        self.array, self.tensor, self.slotted, self.mask = np.ones(3, "f"), torch.ones(3), Slotted(), None
        self.rng, self.old_rng, self.python_rng = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
        self.torch_rng, self.ticks = torch.Generator().manual_seed(0), itertools.count()
        self.layer, self.norm, self.notes = nn.LeakyReLU(0.5), nn.BatchNorm1d(1), {}

    @cached_property
    def ramp(self):
        return torch.arange(3.0)


def count(self, x):
    self.calls += 1
    return x + self.calls


def average(self, x):
    self.running = 0.5 * self.running + x.mean()
    return self.running


def remember(self, x):
    self.history.append(self.history[-1] + 1)
    return x * sum(self.history)


def keep_the_first(self, x):
    self.mask = x.clone() if self.mask is None else self.mask
    return x - self.mask


def start_from_the_data(self, x):
    self.calls, y = 1, x if self.calls else 2 * x
    return y


def write_an_array(self, x):
    self.array *= 2
    return x * torch.from_numpy(self.array)


HABITS = {
    "item": (lambda self, x: x * x.sum().item(), "reads a tensor's value"),
    "branch": (lambda self, x: x if x.sum() > 2 else -x, "reads a tensor's value"),
    "numpy": (lambda self, x: torch.from_numpy(x.numpy() + 1), "reads a tensor's value"),
    "tolist": (lambda self, x: torch.tensor(x.tolist()), "reads a tensor's value"),
    "old constructor": (lambda self, x: torch.Tensor([x[0], x[1]]), "a tensor's value"),
    "mask": (lambda self, x: x[x > 1].sum(), "depends on a tensor's value"),
    "unknown operation": (lambda self, x: (x + 1).lgamma(), "no counterpart for lgamma"),
    "input changed": (lambda self, x: x.add_(1), "in place"),
    "tensor changed": (lambda self, x: x + self.tensor.add_(1), "lasting tensor"),
    "statistics changed": (lambda self, x: self.norm(x[:, None]) + self.norm.running_mean, "lasting tensor"),
    "NumPy's generator": (lambda self, x: x + np.random.randn(), "NumPy's global generator"),
    "Python's generator": (lambda self, x: x + random.random(), "Python's global generator"),
    "a Generator": (lambda self, x: x + self.rng.random(), "Owner.rng .* torch.rand"),
    "a RandomState": (lambda self, x: x + self.old_rng.rand(), "Owner.old_rng"),
    "a Random": (lambda self, x: x + self.python_rng.random(), "Owner.python_rng"),
    "a torch.Generator": (lambda self, x: x + torch.rand(3, generator=self.torch_rng), "draws random numbers"),
    "environment": (lambda self, x: x + os.getpid() % 2, "calls posix.getpid"),
    "clock": (lambda self, x: x + (time.time() < 0), "calls time.time"),
    "iterator": (lambda self, x: x + (next(self.ticks) > 99), "Owner.ticks, .* is an iterator"),
    "counter": (count, "changes Owner.calls"),
    "running mean": (average, "changes Owner.running"),
    "container": (remember, "changes Owner.history"),
    "first batch kept": (keep_the_first, "changes Owner.mask"),
    "first call differs": (start_from_the_data, "changes Owner.calls"),
    "array": (write_an_array, "changes Owner.array"),
}


def compiled(habit, engine_name):
    owner, engine = Owner(), Engine(engine_name, CPU)
    engine.roots.append(owner)
    function = lambda state, inputs: ({}, {"y": habit(owner, inputs["x"])})  # noqa: E731
    return owner, engine, engine.compile("the update", function, {}, {"x": np.zeros(3, "f")})


def played(step, runs=range(4)):
    return [np.array(step(np.float32([run, 1, 2 * run]))).tolist() for run in runs]


def through(program):
    def step(x):
        program.inputs["x"][...] = x
        return program.run()["y"]

    return step


def directly(habit, owner):
    return lambda x: habit(owner, torch.from_numpy(x)).detach().numpy()


def line_of(habit):
    return inspect.getsourcelines(habit)[1] + (habit.__name__ != "<lambda>")


@pytest.mark.parametrize("name", HABITS)
def test_a_habit_that_cannot_be_replayed(name, caplog):
    habit, reason = HABITS[name]
    with pytest.raises(RequestError, match=f"engine=cpu_graph cannot capture the update: .*{reason}"):
        compiled(habit, "cpu_graph")
    results = []
    for engine_name in (None, "eager", "auto"):
        random.seed(0), np.random.seed(0)
        _, engine, program = compiled(habit, engine_name) if engine_name else (None, None, None)
        results.append(played(through(program) if engine_name else directly(habit, Owner())))
    assert results[0] == results[1] == results[2]
    assert engine.name == "eager" and "runs eagerly" in caplog.text
    assert f"test_guards.py:{line_of(habit)}" in caplog.text


@pytest.mark.parametrize(
    "habit",
    [
        lambda self, x: x + 1e-9 * np.random.default_rng().random(),
        lambda self, x: x + torch.tensor(uuid.uuid4().int % 2**24),
        lambda self, x: x + torch.from_numpy(np.random.default_rng().random(3, "f")),
    ],
)
def test_what_comes_from_where_nothing_can_look_is_found_by_recording_again(habit, caplog):
    _, engine, program = compiled(habit, "auto")
    assert engine.name == "cpu_graph"
    through(program)(1)
    assert engine.name == "eager" and "does not do the same each time" in caplog.text
    assert f"test_guards.py:{line_of(habit)}" in caplog.text


def read_everything(self, x):
    from tests.support import encoders

    x = x * getattr(encoders, "GAIN", 1) * float(os.environ.get("GAIN", 1)) * (1 + self.layer.training)
    numbers = self.scale * self.default * self.slotted.scale * SETTINGS["scale"] * SCALE * len(self.history)
    return self.layer(-x) * numbers * self.tensor * torch.from_numpy(self.array) * getattr(self, "later", 1)


CHANGES = {
    "Owner.scale": lambda owner, patch: setattr(owner, "scale", 3),
    "Owner.default": lambda owner, patch: setattr(owner, "default", 3),
    "Owner.later": lambda owner, patch: setattr(owner, "later", 3),
    "Owner.slotted.scale": lambda owner, patch: setattr(owner.slotted, "scale", 3),
    "Owner.history": lambda owner, patch: owner.history.append(0),
    "Owner.array": lambda owner, patch: owner.array.fill(3),
    "Owner.tensor": lambda owner, patch: setattr(owner, "tensor", torch.full((3,), 3.0)),
    "a tensor that it reads": lambda owner, patch: owner.tensor.data.mul_(3),
    "Owner.layer.negative_slope": lambda owner, patch: setattr(owner.layer, "negative_slope", 3),
    "Owner.layer._forward_hooks": lambda owner, patch: owner.layer.register_forward_hook(lambda _, x, y: 3 * y),
    "Owner.layer.training": lambda owner, patch: owner.layer.eval(),
    "encoders.GAIN": lambda owner, patch: patch.setattr("tests.support.encoders.GAIN", 3, raising=False),
    "environ": lambda owner, patch: patch.setenv("GAIN", "3"),
    "SETTINGS": lambda owner, patch: patch.setitem(SETTINGS, "scale", 3),
    "SCALE": lambda owner, patch: patch.setattr(sys.modules[__name__], "SCALE", 3),
    "default": lambda owner, patch: patch.setattr(Owner, "default", 3),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_runs_counts_from_the_very_next(name, monkeypatch, caplog):
    (owner, engine, program), (strict_owner, _, strict) = (compiled(read_everything, e) for e in ("auto", "cpu_graph"))
    before = played(through(program))
    assert engine.name == "cpu_graph"
    for each in (owner, strict_owner):
        CHANGES[name](each, monkeypatch)
    program._due = np.inf  # so it is not an audit that notices
    assert played(through(program)) == played(directly(read_everything, owner)) != before
    assert name in caplog.text and "was changed after it was recorded" in caplog.text
    assert "test_guards.py:" in caplog.text
    with pytest.raises(RequestError, match="was changed after it was recorded"):
        strict.scan(3, {}, {})(0, 3)


def test_what_it_never_names_may_change_and_what_it_works_out_once_may_stay():
    def habit(self, x):
        self.mask = torch.tensor([1.0, 0, 1]) if self.mask is None else self.mask
        return x * self.mask * self.scale + self.ramp * SETTINGS.setdefault("memo", 1)

    owner, engine, program = compiled(habit, "cpu_graph")
    for step in range(4):
        owner.calls, owner.notes[step], owner.scale = step, owner.rng.random(), float("1")
        assert through(program)(2).tolist() == [2, 1, 4]
    assert engine.name == "cpu_graph"


def test_a_finaliser_that_runs_meanwhile_is_not_taken_for_the_functions_own_code():
    gc.callbacks.append(callback := lambda *_: SETTINGS.update(collections=SETTINGS.get("collections", 0) + 1))
    try:
        assert compiled(lambda self, x: x + len([[] for _ in range(9999)]), "auto")[1].name == "cpu_graph"
    finally:
        gc.callbacks.remove(callback)


def test_an_error_that_only_recording_raises_is_no_failure(caplog, monkeypatch):
    monkeypatch.setitem(sys.modules["rlexp.engines.capture.tracer"].RULES, "mul", lambda *arguments: 1 / 0)
    assert through(compiled(lambda self, x: 2 * x, "auto")[2])(1).tolist() == [2, 2, 2]
    assert "recording it raised ZeroDivisionError" in caplog.text and "mul at" in caplog.text


def test_print_and_breakpoint_see_the_first_real_batch_and_are_explained_once(capsys, caplog, monkeypatch):
    def habit(self, x):
        print(x)
        breakpoint()
        logging.getLogger("mine").warning("the sum is %s", x.sum())
        return x

    monkeypatch.setattr(sys, "breakpointhook", lambda: print("stopped at", sys._getframe(1).f_locals["x"].tolist()))
    program = compiled(habit, "cpu_graph")[2]
    played(through(program), [5, 6, 7, 8])
    assert capsys.readouterr().out == "tensor([ 5.,  1., 10.])\nstopped at [5.0, 1.0, 10.0]\n"
    assert caplog.text.count(f"test_guards.py:{line_of(habit)} runs on the first batch only") == 1
    assert caplog.text.count("the sum is") == caplog.text.count("the sum is tensor(16.)") == 1


def test_a_profiler_goes_on_working():
    def afterwards():
        pass

    with cProfile.Profile() as profiler:
        compiled(lambda self, x: x + 1, "cpu_graph")
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profiler.getstats()]
