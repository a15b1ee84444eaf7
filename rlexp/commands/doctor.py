"""Checking this installation on each device, with short runs of the kind that a user starts."""

import contextlib
import math
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from rlexp.commands.resume import resume
from rlexp.commands.train import train
from rlexp.config.request import Request
from rlexp.core.errors import RunError
from rlexp.core.version import VERSION
from rlexp.loggers import csv_file
from rlexp.loggers.logger import STEPS
from rlexp.run.policy_file import PolicyFile
from rlexp.run.summary import Result

_PACKAGES = ("torch", "numpy", "gymnasium", "llvmlite", "onnxruntime", "hydra-core")
_QUIET = "preset=none eval.every_steps=0 test.episodes=0 log.verbose=0"
_SMALL = "algo.net_arch=[32,32] algo.batch_size=16 algo.learning_starts=20 algo.train_freq=1 buffer.capacity=100"
_CHECKED = {
    "SAC": f"algo=sac env=Pendulum {_SMALL}",
    "DQN on images": f"algo=dqn env=Catch buffer=prioritized {_SMALL}",
}
NETWORKS = {
    "small": "algo.net_arch=[64,64] algo.batch_size=100",
    "large": "algo.net_arch=[1024,1024] algo.batch_size=256",
}
_SECONDS_TIMED = 1.5


def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in _PACKAGES}
    cuda = torch.version.cuda or "not in this build of PyTorch"
    return {"rlexp": VERSION, "Python": platform.python_version(), **packages, "CUDA": cuda}


def devices() -> dict[str, str]:
    """A description of each value that `device=` may take here."""
    found = {"cpu": f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}, {platform.system()}"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        found[f"cuda:{index}"] = torch.cuda.get_device_name(index)
    return found


def check_capture(device: str) -> None:
    """Losses are compared, and not weights, since Adam turns rounding in a tiny gradient into a full step."""
    engine = "cpu_graph" if device == "cpu" else "cuda_graph"
    for name, words in _CHECKED.items():
        eager, captured = (
            _losses(_train(words, f"device={device} engine={chosen} steps=25 log.every_steps=1"))
            for chosen in ("eager", engine)
        )
        for (metric, step), expected in eager.items():
            found = captured.get((metric, step), math.nan)
            if not math.isclose(found, expected, rel_tol=2e-3, abs_tol=1e-5):
                raise RunError(
                    f"{name} has {metric} {found:.6g} on {engine} and {expected:.6g} on eager, at step {step}. "
                    "Use engine=eager on this device."
                )


def check_resume(device: str) -> None:
    for name, words in _CHECKED.items():
        whole, stopped = (_train(words, f"device={device} horizon=40 steps={steps}") for steps in (40, 30))
        resume(stopped.folder, Request.of(["rlexp", "resume"], ["steps=40"]))
        expected, found = (PolicyFile.read(result.folder).networks for result in (whole, stopped))
        for network, layers in expected.items():
            if not all(np.array_equal(found[network][layer], weights) for layer, weights in layers.items()):
                raise RunError(
                    f"{name} ends with other weights in {network} when it is stopped and resumed. "
                    "Use another device for runs that must repeat bit for bit."
                )


CHECKS: dict[str, Callable[[str], None]] = {"capture matches eager": check_capture, "resume is exact": check_resume}


def steps_per_second(device: str, network: str) -> float:
    """Of SAC on Pendulum, with one update for each step."""
    budget = f"steps=1e6 max_seconds={_SECONDS_TIMED} algo.learning_starts=0 buffer.capacity=10000"
    result = _train("algo=sac env=Pendulum", NETWORKS[network], budget, f"device={device}")
    return float(result.steps / result.seconds["train"])


@contextlib.contextmanager
def leaving_no_files() -> Iterator[None]:
    """In an empty folder with a cache of its own, so the user's configs and cached graphs play no part either."""
    before = os.environ.get("RLEXP_CACHE_DIR")
    with tempfile.TemporaryDirectory(prefix="rlexp-doctor-") as folder, contextlib.chdir(folder):
        os.environ["RLEXP_CACHE_DIR"] = str(Path(folder, "cache"))
        try:
            yield
        finally:
            del os.environ["RLEXP_CACHE_DIR"]
            os.environ.update({} if before is None else {"RLEXP_CACHE_DIR": before})


def _train(*words: str) -> Result:
    return train(Request.of(["rlexp"], " ".join([_QUIET, *words]).split()))


def _losses(result: Result) -> dict[tuple[str, str], float]:
    """By metric and step."""
    rows = csv_file.read_rows(result.folder / csv_file.FILE_NAME)
    return {(name, row[STEPS]): float(row[name]) for row in rows for name in row if row[name] and name.endswith("loss")}
