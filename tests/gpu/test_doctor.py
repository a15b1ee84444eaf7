"""`rlexp doctor`, with a CPU and a GPU to compare."""

import os
import re
import tempfile
from pathlib import Path

import pytest
import torch

from rlexp.agents import updater
from rlexp.cli.completion import suggestions
from rlexp.cli.main import main
from rlexp.commands import doctor
from rlexp.engines.cuda_graph import CudaGraph


@pytest.mark.gpu
def test_it_checks_and_times_each_device_and_leaves_no_file(capsys, monkeypatch):
    monkeypatch.setenv("RLEXP_CACHE_DIR", str(Path("cache").absolute()))
    torch.zeros(1, device="cuda")  # the simulation's first use makes PyTorch create a folder for its compiler
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    assert main(["doctor"]) == 0
    output = capsys.readouterr().out
    assert re.match(r"rlexp \S+, Python 3\S+, torch 2", output)
    for device in ("cpu", "cuda:0"):
        assert re.search(rf"\n{device}: .+\n  ok +capture matches eager\n  ok +resume is exact\n", output)
    for network in ("small", "large"):
        line = re.search(rf"{network} network: cpu ([\d,]+), cuda:0 ([\d,]+).*; device=(\S+) is faster", output)
        on_cpu, on_gpu = (int(speed.replace(",", "")) for speed in line.groups()[:2])
        assert on_cpu >= on_gpu if line[3] == "cpu" else on_gpu >= on_cpu
    assert not list(Path().iterdir())
    assert os.environ["RLEXP_CACHE_DIR"] == str(Path("cache").absolute())


def test_a_wrong_replay_and_forgotten_state_fail(capsys, monkeypatch):
    replay = CudaGraph._replay
    monkeypatch.setattr(CudaGraph, "_replay", lambda *arguments: [replay(*arguments) for _ in range(2)])
    monkeypatch.setattr(updater.Updater, "saved", ("calls", "_metric_sums"))
    monkeypatch.setattr(doctor, "devices", lambda: {"cuda:0": "a faulty GPU"})
    assert main(["doctor"]) == 1
    output, errors = capsys.readouterr()
    assert re.search("FAILED  capture matches eager: .*eager", output) and "FAILED  resume is exact" in output
    assert "A check failed on cuda:0" in errors and "network" not in output


def test_it_takes_no_arguments(capsys):
    assert main(["doctor", "device=cpu"]) == 2 and "takes no arguments" in capsys.readouterr().err
    assert (suggestions("rlexp doc"), suggestions("rlexp doctor ")) == (["doctor"], [])
