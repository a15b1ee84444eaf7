"""A live bar on a terminal, and plain lines anywhere else."""

import io
import os
import re
import select
import sys
from pathlib import Path

import pytest

from rlexp.loggers import terminal
from rlexp.run.callbacks import Callback
from tests.support.forks import Process, wait_for
from tests.support.running import small, train
from tests.support.stopping import WaitAt, callbacks, part, words

pty = pytest.importorskip("pty")


def on_a_terminal(*arguments, kind="xterm"):
    """All that the command wrote to a pseudo-terminal."""
    ours, theirs = pty.openpty()
    environment = {"TERM": kind, "COLUMNS": "100", "TTY_COMPATIBLE": "", "TTY_INTERACTIVE": ""}
    process, shown = Process(*arguments, terminal=os.ttyname(theirs), environment=environment), bytearray()

    def drain():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))

    def ended():
        drain()
        if Path("waiting").exists():
            select.select([], [], [], 0.25)  # at least as long as the bar waits between two redraws
            Path("waiting").unlink()
        return process.ended

    wait_for(ended)
    os.write(theirs, b"<end>")
    wait_for(lambda: drain() or shown.endswith(b"<end>"))
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert process.wait() == 0
    return shown.decode()


def test_a_terminal_gets_a_bar_with_speed_time_left_and_returns():
    shown = on_a_terminal(*words("dqn", "log.verbose=1"), callbacks(part(WaitAt, step=150)))
    plain = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown)
    assert re.search(r"━.* 150/200  \d+:\d\d:\d\d left  [\d,]+ steps/s  return [\d.]+  eval [\d.]+", plain)
    assert "200/200  playing 2 test episodes" in plain
    assert "step 120/200" in plain and "Finished 200 steps" in plain
    assert shown.rfind("\x1b[?25l") < shown.find("150/200"), "the cursor stays visible, in case the run is killed"


def test_a_dumb_terminal_gets_no_escape_codes():
    shown = on_a_terminal(*words("dqn", "log.verbose=1"), kind="dumb")
    assert "\x1b" not in shown and "step 120/200" in shown


def test_elsewhere_there_are_plain_lines_and_a_summary_that_says_where_things_are(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", -1.0)
    train(*words("dqn", "log.verbose=1", "out=run"))
    out = capsys.readouterr().out
    assert "\x1b" not in out and "\r" not in out
    assert out.startswith("dqn on CartPole-v1, seed 0, 200 steps, preset none\n")
    assert "0.125 updates per environment step" in out
    assert re.search(r"^step  80/200  [\d,]+ steps/s  return [\d.]+$", out, re.MULTILINE)
    assert re.search(r"^step 120/200 .* eval [\d.]+ ± [\d.]+$", out, re.MULTILINE)
    assert re.search(r"Test return over 2 episodes: .*\nIn run: final.safetensors, best.safetensors, ", out)


def test_verbose_is_nothing_or_every_metric(capsys, monkeypatch):
    monkeypatch.setattr(Callback, "on_step", lambda self, run, step: run.logger.record("mine/mean_reward", 1.5))
    train(*small("dqn"))
    assert capsys.readouterr() == ("", "")
    train(*small("dqn"), "log.verbose=2", callbacks("rlexp.run.callbacks.Callback"))
    out, err = capsys.readouterr()
    assert "train/loss " in out and "mine/mean_reward 1.5" in out and not err


def test_a_reader_that_goes_away_does_not_stop_training(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe, "ascii", write_through=True))
        assert train(*words("dqn", "log.verbose=1")).status == "finished"
