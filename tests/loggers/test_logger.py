"""Rows, `progress.csv`, and outputs that fail."""

import csv
import errno
from pathlib import Path

import numpy as np
import pytest
import torch

from rlexp.loggers import Logger, Output, RunInfo
from rlexp.loggers.csv_file import CsvOutput
from rlexp.loggers.logger import STEPS
from tests.support.running import rows, same_weights, small, train


def opened(*outputs):
    logger = Logger(outputs)
    logger.open(RunInfo(folder=Path(), config={}, group="", x_axis=STEPS, resumed_after=None))
    return logger


def dump(logger, steps, **values):
    for key, value in ({STEPS: steps} | values).items():
        logger.record(key, value)
    logger.dump(steps)


def test_a_missing_key_is_an_empty_cell_and_a_late_key_adds_a_column():
    logger = opened(CsvOutput())
    for steps, values in enumerate([{"A": 1, "B": 1}, {"A": 2}, {"B": 3}, {"C": 0.5}]):
        dump(logger, steps, **values)
    assert Path("progress.csv").read_text() == f"{STEPS},A,B,C\n0,1,1,\n1,2,,\n2,,3,\n3,,,0.5\n"


def test_values_are_replaced_hidden_and_written_exactly():
    logger = opened(CsvOutput())
    logger.record("a", 1)
    logger.record("hidden", 1, exclude=["csv"])
    dump(logger, 0, a=0.1 + 0.2, b=np.float32(0.5), c=torch.tensor(-2.0), d='é, "so"\nthen', e="=1+1")
    with open("progress.csv", encoding="utf-8", newline="") as file:
        assert list(csv.DictReader(file)) == [
            {STEPS: "0", "a": "0.30000000000000004", "b": "0.5", "c": "-2.0", "d": 'é, "so"\nthen', "e": "'=1+1"}
        ]


def test_a_row_that_was_half_written_on_a_full_disk_is_written_whole_later(monkeypatch):
    def write_half(self, file, rows):
        file.write("1,0.")
        raise OSError(errno.ENOSPC, "No space left on device")

    logger = opened(CsvOutput())
    dump(logger, 0, a=0.5)
    with monkeypatch.context() as patch:
        patch.setattr(CsvOutput, "_write", write_half)
        dump(logger, 1, a=0.25)
        dump(logger, 2, a=0.75)
    logger.close({}, 0)
    assert [row["a"] for row in rows(".")] == [0.5, 0.25, 0.75]


class Keeper(Output):
    def __init__(self):
        self.steps = []

    def write(self, row, x):
        self.steps.append(x)


class Unopenable(Keeper):
    def open(self, run):
        raise ConnectionError("no route")


def test_one_outputs_failure_does_not_cost_another_of_the_same_name():
    broken, sound = Unopenable(), Keeper()
    dump(opened(broken, sound), 5)
    assert (broken.steps, sound.steps) == ([], [5])


@pytest.mark.parametrize("method", ["open", "write", "close"])
def test_a_loggers_failure_is_reported_once_and_never_stops_training(method, monkeypatch, capsys):
    def fail(*arguments):
        raise RuntimeError("out of order")

    train(*small("dqn"), "out=plain")
    monkeypatch.setattr(f"rlexp.loggers.tensorboard.TensorBoardOutput.{method}", fail)
    assert train(*small("dqn"), "logger=tensorboard", "out=run").status == "finished"
    assert capsys.readouterr().err == "Warning: The tensorboard logger failed, and training goes on: out of order\n"
    assert same_weights("plain", "run") and len(rows("run")) == 100
    assert "Traceback" in Path("run/run.log").read_text()
