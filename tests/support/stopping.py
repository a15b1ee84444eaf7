"""Stopping a run at a chosen step, and comparing it with one that was never stopped."""

import csv
import json
import os
import signal
import time
from pathlib import Path

import pytest

from rlexp.core.errors import Interrupted
from rlexp.run.callbacks import Callback
from tests.support.running import QUIET, same_weights, small, train

LOGGED = ["log.every_steps=16", "eval.every_steps=60", "eval.episodes=2", "test.episodes=2"]
"""Rows, evaluations and a test, so that a comparison covers them too."""


class SignalAt(Callback):
    """A resumed run is past the step, and goes on."""

    def __init__(self, steps: list[int], name: str = "SIGTERM"):
        self._steps, self._number = steps, getattr(signal, name)

    def on_step(self, run, step):
        if run.progress.steps in self._steps:
            signal.raise_signal(self._number)


class SignalAtUpdate(Callback):
    """The same among the updates on a data set."""

    def __init__(self, updates: list[int]):
        self._updates = updates

    def on_training_start(self, run):
        count = run.count_offline_update

        def count_and_signal(*arguments):
            count(*arguments)
            if run.progress.offline_updates in self._updates:
                signal.raise_signal(signal.SIGTERM)

        run.count_offline_update = count_and_signal


class WaitAt(Callback):
    """Creates the file `waiting`, and holds the run at the step until that is removed."""

    def __init__(self, step: int):
        self._step = step

    def on_step(self, run, step):
        if run.progress.steps == self._step and not Path("waited").exists():
            Path("waited").touch()
            Path("waiting").touch()
            while Path("waiting").exists():
                time.sleep(0.005)


class KillAtWrite(Callback):
    """Kills the process when a file has been written for the nth time since training began, and is not yet in place."""

    def __init__(self, number: int):
        self._left = number

    def on_training_start(self, run):
        replace = os.replace

        def replace_or_die(*paths):
            self._left -= 1
            if not self._left:
                signal.raise_signal(signal.SIGKILL)
            replace(*paths)

        os.replace = replace_or_die


def part(kind, **arguments):
    """A class with its arguments, as the command line takes it."""
    fields = [f"_target_:{kind.__module__}.{kind.__name__}", *(f"{key}:{value}" for key, value in arguments.items())]
    return "{" + ",".join(fields) + "}"


def callbacks(*parts):
    return f"callbacks=[{','.join(parts)}]"


def words(algo, *overrides):
    """All that the command line needs for a small, quiet run with rows and evaluations."""
    return [*QUIET, *small(algo), *LOGGED, *overrides]


def stop_at(steps, *overrides, out="stopped", also=(), offline=False):
    """Train in this process until a signal arrives at the first of `steps`. Resumes stop at the others.

    They count updates on the data set if `offline` is set, or if the run takes no steps.
    """
    offline = offline or "steps=0" in overrides
    stopper = part(SignalAtUpdate, updates=steps) if offline else part(SignalAt, steps=steps)
    with pytest.raises(Interrupted):
        train(*overrides, f"out={out}", callbacks(*also, stopper))
    assert (summary(out)["status"], summary(out)["updates" if offline else "steps"]) == ("interrupted", steps[0])
    return Path(out)


def summary(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


def checkpoint_steps(folder):
    return sorted(int(path.stem.removeprefix("step-")) for path in Path(folder).glob("checkpoints/*"))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def cells(folder):
    """`progress.csv` as it is written, header included, less the columns that depend on the clock."""
    with open(Path(folder) / "progress.csv", encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    counters = ("time/total_timesteps", "time/episodes", "time/offline_updates")
    kept = [not name.startswith("time/") or name in counters for name in header]
    return [[cell for cell, keep in zip(line, kept, strict=True) if keep] for line in [header, *lines]]


def assert_same_run(first, second):
    first, second = Path(first), Path(second)
    assert cells(first) == cells(second)
    assert same_weights(first, second)
    if (first / "best.safetensors").exists():
        assert same_weights(first / "best.safetensors", second / "best.safetensors")
    keys = ("status", "steps", "episodes", "updates", "stopped_by", "test_return_mean", "best_eval_return_mean")
    assert [summary(first)[key] for key in keys] == [summary(second)[key] for key in keys]
