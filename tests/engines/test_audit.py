"""The running audit catches faults that are planted in the compiler, and is not alarmed by rounding."""

import itertools

import numpy as np
import pytest
import torch

import rlexp
from rlexp.core.errors import RequestError
from rlexp.engines import Engine, guarded, llvm_series
from rlexp.engines.capture import nodes
from rlexp.engines.capture.lowering import RULES
from rlexp.engines.operations import OPERATIONS
from tests.support.parity import auditing_every_run, graph_of
from tests.support.running import same_weights, small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at

CPU = torch.device("cpu")
total = nodes.total


def plant_in_machine_code(patch, op, writer):
    patch.setitem(OPERATIONS[op].machine, "f", writer)


FAULTS = {
    "a series that is 1% off": lambda patch: plant_in_machine_code(
        patch, "Log", lambda f, x: f.op("fmul", llvm_series.log(f, x), 1.01)
    ),
    "a root that only the optimiser takes": lambda patch: plant_in_machine_code(
        patch, "Sqrt", lambda f, x: f.op("fmul", f.intrinsic("sqrt", x), 1.1 if x.element == "float" else 1)
    ),
    "a gradient that ignores its mask": lambda patch: patch.setitem(RULES, "threshold_backward", lambda out, g, *_: g),
    "biases' gradients that miss a row": lambda patch: patch.setattr(
        nodes, "total", lambda x, axes: total(nodes.narrow(x, 0, 0, 15) if x.shape == (16, 16) else x, axes)
    ),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.one_in(2)
def test_a_planted_fault_is_caught_before_it_touches_a_weight(name, monkeypatch, capsys):
    words = [*small("sac"), "steps=60", "env.vector=sync"]
    FAULTS[name](monkeypatch)
    with pytest.raises(RequestError, match=r"cannot capture the update: an audit at its run 1 found .* differs"):
        train(*words, "engine=cpu_graph")
    monkeypatch.setattr(guarded.GuardedProgram, "_audited_run", eager_policy(guarded.GuardedProgram._audited_run))
    result = train(*words)
    assert result.graphs["the update"]["way"] == "eager" and "an audit at its run 1" in capsys.readouterr().err
    assert same_weights(result.folder, train(*words, "engine=eager").folder)


def eager_policy(audited_run):
    """So that the whole run can be compared with an eager one, bit for bit."""

    def run(program):
        if "obs" not in program.inputs:
            return audited_run(program)
        program.go_eager()
        return program.run()

    return run


def test_a_fault_that_shows_late_is_caught_and_a_resume_stays_with_eager(monkeypatch):
    """The root is wrong once Adam's bias correction has passed 0.2, at its 41st step."""

    def root(f, x):
        right = f.intrinsic("sqrt", x)
        return f.select(f.op("fcmp ogt", right, 0.2), 0.1, right) if x.element == "double" else right

    plant_in_machine_code(monkeypatch, "Sqrt", root)
    monkeypatch.setattr(guarded.AuditClock, "can_afford", lambda self, seconds: True)
    words = [*small("sac"), *LOGGED]
    reason = train(*words, "out=unbroken").graphs["the update"]["reason"]
    assert "an audit at its run 64 found" in reason
    assert rlexp.resume(stop_at([166], *words)).graphs["the update"]["reason"] == reason
    assert_same_run("unbroken", "stopped")


@pytest.mark.parametrize(("vector", "label"), [("sync", "the policy"), ("tensor", "the collection")])
def test_a_wrong_policy_is_caught(vector, label, monkeypatch):
    plant_in_machine_code(monkeypatch, "Max", lambda f, a, b: a)
    assert "an audit at its run" in train(*small("td3"), "steps=30", f"env.vector={vector}").graphs[label]["reason"]


@pytest.mark.parametrize("words", ["", "algo.encoder._target_=tests.support.encoders.Everything"])
@pytest.mark.one_in(2)
def test_audits_change_no_bit(words, monkeypatch):
    words = [*small("sac"), "steps=70", "buffer=prioritized", "engine=cpu_graph", *words.split()]
    with auditing_every_run():
        audited = train(*words)
    monkeypatch.setattr(guarded.GuardedProgram, "_takes_its_turn", lambda self: False)
    unaudited = train(*words)
    assert audited.audits["count"] > 40 and unaudited.audits["count"] == 0
    assert same_weights(audited.folder, unaudited.folder)


def audited_runs(monkeypatch, seconds_each, together):
    """On a clock that moves by a millisecond for each run, and by `seconds_each` in an audit."""
    state, audits = {"count": torch.zeros(())}, []
    monkeypatch.setattr(guarded, "perf_counter", lambda: 1e-3 * state["count"].item() + seconds_each * len(audits))
    engine = Engine("cpu_graph", CPU)
    program = engine.compile("it", lambda state, inputs: ({"count": state["count"] + 1}, {}), state, {})
    audit = program._audit.run
    program._audit.run = lambda first: (audits.append(int(state["count"]) + 1), audit(first))[1]
    for _ in range(100_000 // together):
        program.scan(together, {}, {})(0, together)
    assert state["count"] == 100_000
    return audits, engine.audits.seconds / guarded.perf_counter()


@pytest.mark.parametrize("together", [1, 100])
def test_audits_come_first_and_then_ever_more_rarely_within_their_share_of_the_time(together, monkeypatch):
    audits, share = audited_runs(monkeypatch, 0.02, together)
    assert audits[:2] == [1, 2] and audits[-1] > 50_000 and len(audits) <= 9 and share < 0.005
    assert all(later >= 2 * earlier - 1 for earlier, later in itertools.pairwise(audits[2:]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(0) - x.flip(0).sum(0)).sign(),  # all rounding, as a bias's gradient is before batch norm
        lambda x: (1e4 * x - (1e4 * x).mean()).mean(),
        lambda x: (x.tanh() > torch.tensor(np.linspace(0.1, 2, 600, dtype="f")).view(100, 6).tanh()).float(),  # kinks
    ],
)
def test_rounding_that_is_made_much_of_raises_no_alarm(function):
    x, engine = np.linspace(0.1, 2, 600, dtype="f").reshape(100, 6), Engine("cpu_graph", CPU)
    program = engine.compile("it", lambda state, inputs: ({}, {"y": function(inputs["x"])}), {}, {"x": x})
    outputs = program.run()["y"].copy()
    assert (outputs == graph_of(program).run()["y"]).all() and engine.audits.count == 1
    if (outputs == function(torch.from_numpy(x)).numpy()).all():
        pytest.skip("both round alike on this processor")


@pytest.mark.parametrize(
    ("name", "lowest", "highest"), [("tanh", 7.0, 9.0), ("sigmoid", 14.0, 17.0), ("erf", 3.4, 3.9)]
)
def test_the_last_bit_of_a_function_that_has_levelled_off_raises_no_alarm(name, lowest, highest):
    """SAC's log-probability magnifies that bit, and nudging the function's input does not change it."""

    def function(x):
        return (1 - getattr(x, name)().square() + 1e-6).log()

    x, engine = np.linspace(lowest, highest, 600, dtype="f"), Engine("cpu_graph", CPU)
    program = engine.compile("it", lambda state, inputs: ({}, {"y": function(inputs["x"])}), {}, {"x": x})
    gaps = np.abs(graph_of(program).run()["y"] - function(torch.from_numpy(x)).numpy())
    if not gaps.any():
        pytest.skip("both round alike on this processor")
    program.inputs["x"][...] = x[gaps.argmax()]
    program.run()
    assert gaps.max() > 0.05 and engine.audits.count == 1


@pytest.mark.parametrize(
    "words", ["crossq env=Pendulum seed=8", "flash_sac env=Pendulum seed=0", "crossq env=HalfCheetah seed=16"]
)
@pytest.mark.one_in(2)
def test_an_actor_that_starts_out_saturated_raises_no_alarm(words):
    """Batch norm gives a new actor wide spreads. With these seeds, tanh's last bit shows in its first gradient."""
    short = ["preset=tuned", "algo.learning_starts=1000", "steps=1016", "horizon=8000", "buffer.capacity=2000"]
    assert train(*f"algo={words}".split(), *short, "engine=cpu_graph").updates > 0
