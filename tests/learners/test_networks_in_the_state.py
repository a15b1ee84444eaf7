"""What modules do besides compute: modes, buffers and hooks, on each engine."""

import numpy as np
import pytest
import torch
from torch import nn

import rlexp
from rlexp.core.errors import Interrupted, RequestError
from rlexp.learners import Network
from rlexp.learners.dqn import DQN
from rlexp.run.callbacks import Callback
from tests.support.running import same_weights, small, train, weights
from tests.support.stopping import LOGGED, assert_same_run, callbacks, part, stop_at

ENGINES = pytest.mark.parametrize("engine", ["eager", "cpu_graph"])


class Counting(nn.Module):
    def __init__(self, space, always=False, dtype="int64"):
        super().__init__()
        self.linear, self.always = nn.Linear(space.shape[0], 4), always
        self.register_buffer("assigned", torch.zeros((), dtype=getattr(torch, dtype)))
        self.register_buffer("added_to", torch.ones(()))

    def forward(self, x):
        if self.training or self.always:
            self.assigned = self.assigned + (1 if self.assigned.dtype == torch.int64 else 0.5)
            self.added_to += 1
        return self.linear(x) / self.added_to


class Hooked(nn.Linear):
    def __init__(self, space, late=False):
        super().__init__(space.shape[0], 4)
        if late:
            self.weight.register_post_accumulate_grad_hook(print)
        self.weight.register_hook(lambda gradient: gradient * torch.tensor([1.0, 0, 1, 0]))


class Clamped(nn.Linear):
    def __init__(self, space, how):
        super().__init__(space.shape[0], 4)
        self.how = how
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("spread", torch.ones(4))

    def forward(self, x):
        self.mean.data = 0.9 * self.mean + 0.1 * x.mean(0)
        self.spread.lerp_(x.var(0, correction=0), 0.1)
        if self.how == "assigned":
            self.weight.data = self.weight.data.clamp(-0.1, 0.1)
        else:
            with torch.no_grad():
                (self.weight.data if self.how == "data" else self.weight).clamp_(-0.1, 0.1)
        return super().forward(x - self.mean) / self.spread.sqrt()


class Penalised(DQN):
    def update(self, state, batch, inputs, phase):
        update = super().update(state, batch, inputs, phase)
        return update._replace(metrics={"penalty": sum(p.square().sum() for p in self.q.module.parameters())})


class Forgetful(DQN):
    calls = 0

    def update(self, state, batch, inputs, phase):
        self.calls += 1
        return super().update(state, batch, inputs, phase)


def encoder(kind, **arguments):
    return [
        f"algo.encoder._target_={__name__}.{kind.__name__}",
        *(f"algo.encoder.{k}={v}" for k, v in arguments.items()),
    ]


@ENGINES
def test_a_buffer_keeps_what_is_assigned_or_added_to_it(engine):
    result = train(*small("dqn"), *encoder(Counting), f"engine={engine}")
    saved = weights(result.folder)
    assert saved["q/encoder.whole.assigned"] == saved["q/encoder.whole.added_to"] - 1 == result.updates > 0


@ENGINES
def test_evaluation_and_resume_leave_no_mark_on_a_buffer_that_changes_at_every_call(engine):
    words = [*small("dqn"), *encoder(Counting, always=True), *LOGGED, f"engine={engine}"]
    result = train(*words, "out=unbroken")
    assert weights("unbroken")["q/encoder.whole.assigned"] > 1 + result.updates  # acting counts too
    assert same_weights("unbroken", train(*words, "eval.every_steps=0").folder)
    rlexp.resume(stop_at([94], *words))
    assert_same_run("unbroken", "stopped")


@ENGINES
def test_a_weights_hook_changes_its_gradient(engine):
    words = [*small("dqn"), *encoder(Hooked), f"engine={engine}"]
    start, end = (weights(train(*words, *more).folder)["q/encoder.whole.weight"] for more in (["steps=0"], []))
    assert (np.abs(end - start).max(0) > 1e-5).tolist() == [True, False, True, False]


@ENGINES
def test_a_weight_stays_clamped_however_that_is_spelled(engine):
    words = [*small("dqn"), "steps=60", "algo.learning_rate=1e-3", f"engine={engine}"]
    first, *others = (train(*words, *encoder(Clamped, how=how)).folder for how in ("assigned", "data", "in_place"))
    assert 0.09 < np.abs(weights(first)["q/encoder.whole.weight"]).max() < 0.11
    assert all(same_weights(first, other) for other in others)


@pytest.mark.parametrize("engine", ["eager", "auto"])
def test_a_resume_says_what_it_cannot_restore(engine, capsys):
    stopped = stop_at([50], *small("dqn"), f"algo._target_={__name__}.Forgetful", f"engine={engine}", "steps=60")
    assert "do not hold" not in capsys.readouterr().err
    rlexp.resume(stopped)
    assert "Checkpoints do not hold Forgetful.calls" in " ".join(capsys.readouterr().err.split())


class Meddle(Callback):
    def on_training_start(self, run):
        first, second, *_ = run.policy.network.module.parameters()
        first.requires_grad_(False)
        second.data = 0.1 * second.data


def test_edits_of_the_module_that_cannot_reach_training_are_pointed_out_once(capsys):
    train(*small("dqn"), "steps=60", "log.every_steps=10", callbacks(part(Meddle)))
    said = capsys.readouterr().err
    assert said.count("Freezing body.0.weight does not stop") == said.count("Replacing body.0.bias or its .data") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            encoder(Counting, dtype="int32"),
            r"assigned was registered as torch.int32 \(\), and is assigned torch.float32",
        ),
        ([f"algo._target_={__name__}.Penalised"], r"reads q.module's own .* at .*state.py:\d+.* self.q.views\(state\)"),
        (encoder(Hooked, late=True), "would not run. Use register_hook"),
    ],
)
def test_what_cannot_be_kept_is_refused(words, message):
    with pytest.raises(RequestError, match=message):
        train(*small("dqn"), *words)


@pytest.mark.parametrize("gradients", [False, True])
def test_the_mode_is_the_learners_choice_whether_or_not_gradients_are_on(gradients):
    network = Network(nn.BatchNorm1d(1, momentum=1.0))
    network.name = "norm"
    state, x = network.initial_state(), torch.tensor([[1.0], [3.0]])
    state["norm"].requires_grad_()
    with torch.set_grad_enabled(gradients):
        assert network.eval(state, x).flatten().tolist() == pytest.approx([1, 3], 1e-4)
        assert network.train.forward(state, x).flatten().tolist() == pytest.approx([-1, 1], 1e-4)
        assert state["norm.running_mean"] == 2
        network(state, x + 1)  # with no mode named, it follows the gradients
    assert state["norm.running_mean"] == 2 + gradients


class Freeze(Callback):
    def on_step(self, run, step):
        if run.progress.steps >= 100:
            run.trainer.learner.tau = 0.0


def test_a_callback_that_changes_a_built_in_learner_is_heard_and_the_run_resumes_exactly(capsys):
    words = [*small("sac"), *LOGGED]
    result = train(*words, callbacks(part(Freeze)), "out=unbroken")
    assert "SAC.tau was changed" in result.graphs["the update"]["reason"] in capsys.readouterr().err
    assert result.graphs["the collection"]["way"] == "machine code"
    assert not same_weights("unbroken", train(*words).folder)
    with pytest.raises(Interrupted):  # before the change, and again after it
        rlexp.resume(stop_at([50, 150], *words, also=[part(Freeze)]))
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")
