"""No command replaces a result that is further on than its own start, or trains what it cannot save."""

import errno
import shutil
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError, RunError
from rlexp.learners.dqn import learner as dqn
from rlexp.nets import PolicyNetwork
from rlexp.run.callbacks import Callback
from rlexp.run.checkpoints import Checkpoints
from tests.envs.test_subprocesses import is_running, workers
from tests.support.forks import Process
from tests.support.reporting import AWKWARD
from tests.support.running import QUIET, small, train
from tests.support.stopping import (
    LOGGED,
    assert_same_run,
    callbacks,
    checkpoint_steps,
    contents,
    part,
    stop_at,
    summary,
)

DQN = [*small("dqn"), *LOGGED, "engine=eager"]


def results(folder):
    names = ("final.safetensors", "best.safetensors", "progress.csv", "*summary.json")
    return {name: path.read_bytes() for name in names for path in Path(folder).glob(name)}


def test_an_interrupted_extension_that_lost_its_checkpoints_keeps_its_policy_and_log(capsys):
    train(*DQN, "steps=100", "out=run")
    with pytest.raises(KeyboardInterrupt):
        rlexp.resume("run", "steps=200", "callbacks=[{_target_:tests.support.stopping.SignalAt,steps:[150]}]")
    shutil.rmtree("run/checkpoints")
    before = results("run")
    rlexp.resume("run", "callbacks=[]")
    assert "run had reached step 150, but it must start again" in capsys.readouterr().err
    assert len(before) == 4 and results("run/superseded/step-0000000150") == before
    train(*DQN, "horizon=100", "out=unbroken")
    assert_same_run("unbroken", "run")
    assert main(["report", "run", "out=report"]) == 0 and "superseded" not in "".join(capsys.readouterr())


def test_a_cloning_run_that_lost_its_checkpoints_keeps_its_log(capsys):
    before = results(stop_at([150], *small("bc"), "engine=eager"))
    shutil.rmtree("stopped/checkpoints")
    rlexp.resume("stopped", "callbacks=[]")
    assert "had reached update 100" in capsys.readouterr().err
    assert results("stopped/superseded/step-0000000000") == before


def test_a_finished_run_whose_later_checkpoints_failed_is_never_set_back(monkeypatch, capsys):
    save = Checkpoints.save

    def save_until_full(self, steps, *rest):
        if steps > 80:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, steps, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_until_full)
        train(*DQN, "checkpoint.every_steps=40", "out=run")
    everything, before = contents("run"), results("run")
    with pytest.raises(RequestError, match="steps=120 is behind run, which has taken 200"):
        rlexp.resume("run", "steps=120")
    assert contents("run") == everything
    assert rlexp.resume("run", "max_episodes=1").steps == 80
    assert "had reached step 200, but its newest checkpoint is from step 80" in capsys.readouterr().err
    assert results("run/superseded/step-0000000200") == before


@pytest.mark.parametrize(("change", "kept"), [("steps=200", False), ("steps=90", True)])
def test_after_a_kill_the_log_is_kept_unless_its_rows_will_be_repeated(change, kept, monkeypatch):
    def copy_as_a_kill_leaves_it(self, run, step):
        if run.progress.steps == 116:
            shutil.copytree(run.folder, "killed")

    monkeypatch.setattr(Callback, "on_step", copy_as_a_kill_leaves_it)
    train(*DQN, "checkpoint.every_steps=80", callbacks(part(Callback)))
    rlexp.resume("killed", change, "callbacks=[]")
    assert Path("killed/superseded/step-0000000112/progress.csv").exists() == kept
    assert Path("killed/superseded").exists() == kept


def test_another_programs_monitor_file_is_not_overwritten():
    Path("monitor.csv").write_text("mine")
    with pytest.raises(RequestError, match=r"monitor\.csv exists already"):
        train(*DQN, "log.monitor_every=5", "out=.")
    assert Path("monitor.csv").read_text() == "mine"


class Linear(PolicyNetwork):
    def __init__(self, spaces, architecture=None, extra=None):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def forward(self, obs):
        return self.layer(obs).argmax(1, keepdim=True)


def acting_with(monkeypatch, build):
    """DQN, but for the network that chooses its actions."""
    init = dqn.DQN.__init__

    def add_network(self, spaces, *arguments, **settings):
        init(self, spaces, *arguments, **settings)
        self.mine = dqn.Network(build(spaces, settings["architecture"]))

    add_network.__wrapped__ = init
    monkeypatch.setattr(dqn.DQN, "__init__", add_network)
    monkeypatch.setattr(dqn.DQN, "acts_with", "mine")


@pytest.mark.parametrize(
    "build",
    [
        lambda spaces, architecture: Linear(spaces),
        lambda spaces, architecture: Linear(spaces, 64),
        lambda spaces, architecture: Linear(spaces, architecture, 64),
        lambda spaces, architecture: torch.nn.Linear(4, 2),
    ],
)
def test_a_network_that_no_file_could_describe_is_refused_before_anything_is_written(build, monkeypatch):
    acting_with(monkeypatch, build)
    with pytest.raises(RequestError, match=r"Linear\(spaces, architecture\), with any other arguments by name"):
        train(*DQN, "out=run")
    assert not Path("run").exists()


def test_a_network_may_be_given_its_architecture_by_name(monkeypatch):
    acting_with(monkeypatch, lambda spaces, architecture: Linear(spaces=spaces, architecture=architecture, extra=1))
    assert rlexp.load_policy(train(*DQN, "steps=10").folder, trust=True)([0, 0, 0, 0]) in (0, 1)


class Unsavable(gymnasium.Wrapper):
    def state_dict(self):
        return {"precise": np.zeros(1, np.complex64)}

    def load_state_dict(self, state):
        pass


class LateStarter(Callback):
    def on_training_start(self, run):
        self.seen = {1}

    def state_dict(self):
        return {"seen": self.seen}


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("algo.gamma=0.9", "policy/blueprint/extra cannot be saved: it is a type"),
        (f"env.wrappers=[{part(Unsavable)}]", "layers/0/precise cannot be saved"),
        (callbacks(part(LateStarter)), "callbacks/LateStarter.0/seen cannot be saved"),
    ],
)
def test_whatever_would_stop_a_save_stops_the_run_before_its_first_step(word, named, monkeypatch, capsys):
    if "blueprint" in named:
        acting_with(monkeypatch, lambda spaces, architecture: Linear(spaces, architecture, extra=int))
    with pytest.raises(RunError, match=named):
        train(*DQN, word, "out=run")
    assert summary("run")["steps"] == 0
    assert ("no load_state_dict" in capsys.readouterr().err) == ("callbacks" in named)


class LazyCounter(Callback):
    def __init__(self, after):
        self.after = after

    def on_step(self, run, step):
        if run.progress.steps > self.after:
            LazyCounter.latest = self.count = getattr(self, "count", 0) + 1

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


@pytest.mark.parametrize(("after", "warned_at"), [(0, [0]), (8, [0, 8])])
def test_a_callback_with_no_state_yet_stops_no_run_and_is_saved_once_it_has_one(after, warned_at, capsys):
    counter = callbacks(f"{{_target_:{__name__}.LazyCounter,after:{after}}}")
    train(*QUIET, *small("a2c"), "env.n_envs=1", "steps=16", "checkpoint.every_steps=8", counter, "out=run")
    warnings = [line for line in capsys.readouterr().err.splitlines() if "LazyCounter.state_dict raised" in line]
    assert len(warnings) == len(warned_at) and checkpoint_steps("run") == [8, 16]
    assert all(f"at step {step}. " in line for step, line in zip(warned_at, warnings, strict=True))
    rlexp.resume("run", "steps=24")
    assert LazyCounter.latest == 24 - after


HANGS = [*QUIET, *small("a2c"), AWKWARD, "checkpoint.grace_seconds=0.1", "checkpoint.every_steps=4", "out=run"]


@pytest.mark.parametrize(
    ("vector", "named"), [("async", "the process of environment 0 (pid "), ("sync", "the environment Awkward")]
)
def test_a_signal_ends_a_run_whose_environment_hangs_and_keeps_its_last_checkpoint(vector, named):
    process = Process(*HANGS, "env.kwargs.fault=hang", f"env.vector={vector}")
    process.until(Path("hanging").exists)
    process.send(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert named in process.output and "did not answer within 0.1 s" in process.output
    assert "step-0000000008.safetensors, is kept. To continue: rlexp resume run\n" in process.output
    assert (summary("run")["status"], checkpoint_steps("run")) == ("interrupted", [4, 8])
    assert not any(map(is_running, workers()))


def test_a_run_whose_evaluation_hangs_is_still_saved():
    process = Process(*HANGS, "eval.env.kwargs.fault=hang", "eval.every_steps=10")
    process.until(Path("hanging").exists)
    process.send(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert "In evaluation, the environment Awkward did not answer" in process.output
    assert checkpoint_steps("run") == [8, 10]
