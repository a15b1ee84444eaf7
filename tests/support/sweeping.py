"""Watching a sweep from outside."""

import json
import time
from pathlib import Path

from tests.support.probes import probe
from tests.support.running import QUIET, small

SWEEP = ["-m", *QUIET, *small("dqn"), "out=root"]
FAULTY = [*SWEEP, *probe("Faulty")]


def jobs():
    return {job["folder"]: job for job in json.loads(Path("root/sweep.json").read_text())["jobs"]}


def summary(name):
    return json.loads(Path("root", name, "summary.json").read_text())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


def is_training(name):
    path = Path("root", name, "progress.csv")
    return path.exists() and path.read_text().count("\n") > 1
