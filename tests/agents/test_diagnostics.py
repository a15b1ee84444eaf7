"""`log.norms` and `log.histograms`: right, the same after a resume, and no influence on what is learned."""

from pathlib import Path

import numpy as np
import pytest
import torch
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlexp
from rlexp.core.errors import RequestError
from rlexp.core.schedules import Rate
from rlexp.learners import Learner, Network, Optimization, Optimizer, Update
from rlexp.nets import Architecture
from rlexp.nets.q_network import QNetwork
from tests.loggers.test_wandb import attempts
from tests.support.parity import assert_same_updates
from tests.support.parts import advance_alike, state_of, trainer_of
from tests.support.running import rows, small, train, weights
from tests.support.stopping import assert_same_run, stop_at
from tests.support.tiny import SHORT, UNTIMED
from tests.support.variants import VARIANTS

BOTH = ["log.norms=true", "log.histograms=true", "logger=tensorboard"]


def histograms(folder):
    events = EventAccumulator(str(Path(folder) / "tensorboard"), size_guidance={"histograms": 0})
    events.Reload()
    return {tag: {e.step: e.histogram_value for e in events.Histograms(tag)} for tag in events.Tags()["histograms"]}


class Counting(Learner):
    """Every weight's gradient is the number of the update, and is clipped to almost nothing."""

    acts_with = "q"

    def __init__(self, spaces, architecture: Architecture, *, learning_rate: Rate):
        self.q, self.idle = Network(QNetwork(spaces, architecture)), Network(torch.nn.Linear(1, 1))
        self.optimizer = Optimizer(Optimization(max_grad_norm=1e-3), self.q)
        self.schedules = {"learning_rate": learning_rate}

    def update(self, state, batch, inputs, phase):
        loss = (state["optimizer.step"].float() + 1) * state["q"].sum()
        return Update(self.optimizer.step(state, loss, inputs["learning_rate"]), {})


@pytest.mark.parametrize("engine", ["eager", "cpu_graph"])
def test_the_figures_of_a_users_learner_are_those_worked_out_by_hand(engine):
    algo = {"algo": {"net_arch": [2], "learning_starts": 8, "train_freq": 1, "batch_size": 2}}
    words = [*BOTH, "log.every_steps=4", "steps=16", f"engine={engine}", "test.episodes=0", "out=run"]
    rlexp.train(SHORT, UNTIMED, "algo=dqn", "env=CartPole", algo, *words, learner=Counting)
    table, layers = rows("run"), {name: x for name, x in weights("run").items() if name.startswith("q/")}
    flat = np.concatenate([x.ravel() for x in layers.values()])
    assert len(flat) == 16
    assert [row.get("train/grad_norm/q") for row in table] == [None, None, 4 * 2.5, 4 * 6.5]
    assert [row.get("train/grad_norm_max/q") for row in table] == [None, None, 4 * 4, 4 * 8]
    assert table[-1]["train/weight_norm/q"] == pytest.approx(np.linalg.norm(flat))
    assert "train/weight_norm/idle" in table[-1] and "train/grad_norm/idle" not in table[-1]
    shown = histograms("run")
    for name, values in layers.items():
        assert {step: h.sum / h.num for step, h in shown[f"gradients/{name}"].items()} == {12: 4, 16: 8}
        last = shown[f"weights/{name}"][16]
        assert (last.min, last.max, last.bucket) == (
            values.min(),
            values.max(),
            np.histogram(values.astype(float), 64)[0].tolist(),
        )


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("ppo-kl-stop", "td3", "q_table") else pytest.mark.slow)
        for name in VARIANTS
    ],
)
@pytest.mark.one_in(3)
def test_no_bit_of_what_is_learned_changes(name):
    plain, watched = (trainer_of(*VARIANTS[name](), *words) for words in ([], BOTH))
    advance_alike([plain, watched], 40)
    assert not any("diagnostics" in key for key in state_of(plain))
    for key, expected in state_of(plain).items():
        np.testing.assert_array_equal(state_of(watched)[key], expected, key)
    assert watched.facts()["graphs"] == plain.facts()["graphs"]
    added = watched.metrics().keys() - plain.metrics().keys()
    norms = {key.partition("/")[2] for key in added if "_norm" in key}
    kinds = ["weight_norm", *([] if watched.learner.host_only else ["grad_norm", "grad_norm_max"])]
    assert norms == {f"{kind}/{network}" for kind in kinds for network in watched.learner.networks}


def test_a_graph_gives_the_norms_of_eager():
    assert_same_updates([*small("td3"), *BOTH], "cpu_graph")


@pytest.mark.slow
def test_a_resume_logs_the_same_and_may_turn_them_on_and_off():
    words = [*small("ppo"), "steps=96", "log.every_steps=32", "env.vector=tensor", *BOTH]
    train(*words, "out=unbroken")
    rlexp.resume(stop_at([52], *words))  # between an update and the row that shows its gradient
    assert_same_run("unbroken", "stopped")
    assert histograms("stopped") == histograms("unbroken")
    assert 64 in histograms("stopped")["gradients/actor/head.weight"]

    rlexp.resume(stop_at([52], *words, "log.norms=false", "log.histograms=false", out="late"), *BOTH)
    assert [row.get("train/grad_norm/actor") for row in rows("late")] == [
        None,
        None,
        rows("unbroken")[2]["train/grad_norm/actor"],
    ]
    rlexp.resume("late", "steps=128", "log.norms=false", "log.histograms=false")
    assert "train/weight_norm/actor" not in rows("late")[-1]


def test_wandb_gets_histograms_on_the_runs_axis():
    try:
        train(
            *small("dqn"),
            "steps=40",
            "log.every_steps=20",
            "log.histograms=true",
            "logger=wandb",
            "engine=eager",
            "out=run",
        )
    finally:
        wandb.teardown()
    name, values = next(iter(weights("run").items()))
    shown = {row["global_step"]: row for row in attempts("run")[0].rows if f"weights/{name}._type" in row}
    assert list(shown) == [20, 40] and shown[40][f"gradients/{name}._type"] == "histogram"
    assert shown[40][f"weights/{name}.values"] == np.histogram(values.astype(float), 64)[0].tolist()
    assert not any("norm" in key for key in rows("run")[-1])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["log.histograms=true"], "log.histograms needs a logger"),
        ([*BOTH, "backend=sb3"], "no counterpart for log.norms=true; log.histograms=true"),
    ],
)
def test_where_they_cannot_work_they_are_refused(words, message):
    with pytest.raises(RequestError, match=message):
        train(*small("ppo"), *words)
