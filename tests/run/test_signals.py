"""Signals save the run and say how to go on."""

import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import Interrupted
from rlexp.run import signals
from rlexp.run.callbacks import Callback
from rlexp.run.evaluation import Evaluator
from tests.support.forks import Process
from tests.support.running import small, train
from tests.support.stateful import Tally
from tests.support.stopping import (
    LOGGED,
    SignalAt,
    WaitAt,
    assert_same_run,
    callbacks,
    checkpoint_steps,
    part,
    summary,
    words,
)


def waiting_run(*overrides):
    process = Process(*words("dqn"), callbacks(part(WaitAt, step=94)), *overrides)
    process.until(Path("waiting").exists)
    return process


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGHUP"])
def test_a_signal_saves_marks_the_run_and_prints_the_command(name):
    number = getattr(signal, name)
    if name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN:
        pytest.skip("the tests run under nohup")
    process = waiting_run("out=my run")
    process.send(number)
    process.until(lambda: "Saving the run" in process.output)
    Path("waiting").unlink()
    assert process.wait() == 128 + number
    assert process.output.endswith("Interrupted at step 94. To continue: rlexp resume 'my run'\n")
    assert (summary("my run")["status"], checkpoint_steps("my run")) == ("interrupted", [94])


def test_a_second_ctrl_c_leaves_at_once_and_costs_only_the_steps_since_the_last_checkpoint():
    process = waiting_run("out=run", "checkpoint.every_steps=40")
    process.send(signal.SIGINT)
    process.until(lambda: "Press Ctrl-C again" in process.output)
    process.send(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert checkpoint_steps("run") == [40, 80]
    rlexp.resume("run")
    train(*words("dqn"), "out=unbroken")
    assert_same_run("unbroken", "run")


def test_one_ctrl_c_that_is_delivered_twice_still_saves(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(signals, "time", SimpleNamespace(sleep=lambda seconds: signal.raise_signal(signal.SIGINT)))
        train(*small("dqn"), callbacks(part(SignalAt, steps=[94], name="SIGINT")), "out=run")
    assert checkpoint_steps("run") == [94]


def test_nohup_is_respected_and_handlers_are_put_back():
    usual, interrupt = signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.getsignal(signal.SIGINT)
    try:
        assert train(*small("dqn"), callbacks(part(SignalAt, steps=[94], name="SIGHUP"))).status == "finished"
    finally:
        signal.signal(signal.SIGHUP, usual)
    assert signal.getsignal(signal.SIGINT) is interrupt


@pytest.mark.parametrize("purpose", ["eval", "test"])
def test_a_signal_abandons_an_evaluation_which_the_resume_plays_again(purpose, monkeypatch):
    overrides = [*small("dqn"), *LOGGED, callbacks(part(Tally))]
    play = Evaluator.play

    def interrupted_play(self, policy, count, seed, kind, *rest):
        if kind == purpose:
            signal.raise_signal(signal.SIGTERM)
        return play(self, policy, count, seed, kind, *rest)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Evaluator, "play", interrupted_play)
        train(*overrides, "out=run")
    assert checkpoint_steps("run") == [60 if purpose == "eval" else 200]
    rlexp.resume("run")
    train(*overrides, "out=unbroken")
    assert_same_run("unbroken", "run")


def test_a_signal_too_late_to_stop_a_run_still_stops_whatever_would_start_the_next(monkeypatch):
    monkeypatch.setattr(Callback, "on_training_end", lambda self, run: signal.raise_signal(signal.SIGTERM))
    hook = callbacks("rlexp.run.callbacks.Callback")
    assert main([*words("dqn"), "test.episodes=0", hook, "out=run"]) == 128 + signal.SIGTERM
    assert summary("run")["status"] == "finished"
