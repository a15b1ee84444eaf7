"""Launchers against a real Ray cluster on loopback, submitit's local executor, and a stand-in for sbatch."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rlexp.cli.main import main
from tests.support.running import COMMAND, command, same_weights, train
from tests.support.sweeping import FAULTY, SWEEP, is_training, jobs, summary, wait_until


def same_as_unbroken(name):
    return same_weights(Path("root", name), train(*FAULTY[1:], "out=null").folder)


@pytest.fixture(scope="module")
def ray_environment():
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, because Ray's sockets live in it
        # Even with usage statistics off, Ray asks cloud metadata services where it is, unless this file exists.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "HOME": home}
        loopback["RAY_USAGE_STATS_REPORT_URL"] = "nowhere"  # Ray would otherwise report that reporting is off
        environment = os.environ | loopback | {"RAY_ADDRESS": f"127.0.0.1:{port}", "RAY_TMPDIR": home}
        script = (
            "import sys; from ray.cluster_utils import Cluster\n"
            f"options = dict(gcs_server_port={port}, node_ip_address='127.0.0.1', num_cpus=2, num_gpus=0)\n"
            "options.update(include_dashboard=False, object_store_memory=10**8)\n"
            "cluster = Cluster(True, head_node_args=options)\n"
            "print('ready', flush=True); sys.stdin.read(); cluster.shutdown()\n"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        head_environment = {key: value for key, value in environment.items() if key != "RAY_ADDRESS"}
        with subprocess.Popen([sys.executable, "-c", script], env=head_environment, **pipes) as head:
            assert "ready\n" in head.stdout
            yield environment


def test_ray_retries_lost_jobs_saves_on_a_signal_and_resumes(ray_environment, monkeypatch, capsys):
    faults = ["env.kwargs.fault=SIGKILL,SIGTERM,KeyError", "env.kwargs.marker=${env.kwargs.fault}", "env.kwargs.at=70"]
    result = command(*FAULTY, *faults, "checkpoint.every_steps=50", "hydra/launcher=ray", env=ray_environment)
    assert result.returncode == 1 and "KeyError" in result.stderr, result.stderr
    assert [job["status"] for job in jobs().values()] == ["finished", "finished", "failed"]
    for name, step in zip(jobs(), (100, 140), strict=False):
        assert f"from step {step}" in Path("root", name, "run.log").read_text() and same_as_unbroken(name)

    Path("root").rename("first")
    words = [*SWEEP, "steps=1e9", "log.every_steps=100", "hydra/launcher=ray"]
    with subprocess.Popen([*COMMAND, *words], env=ray_environment, stdout=subprocess.DEVNULL) as sweep:
        wait_until(lambda: is_training("seed-0"))
        sweep.send_signal(signal.SIGINT)
    assert (sweep.returncode, summary("seed-0")["status"]) == (130, "interrupted")
    monkeypatch.setitem(sys.modules, "ray", None)  # a resume goes back through Ray, so now it cannot
    assert main(["resume", "root", "max_episodes=1"]) == 2 and "cluster extra" in capsys.readouterr().err


def test_a_pre_empted_submitit_job_saves_and_goes_on():
    faults = ["env.kwargs.fault=SIGUSR2,SIGTERM", "env.kwargs.marker=${env.kwargs.fault}"]
    assert main([*FAULTY, *faults, "hydra/launcher=submitit_local", "jobs=2"]) == 0
    for name in jobs():
        assert "from step 100" in Path("root", name, "run.log").read_text() and same_as_unbroken(name)
    assert "Requeued job" in Path("root/env.kwargs.fault-SIGUSR2_seed-0/output.log").read_text()


def test_slurm_is_asked_for_one_array_with_the_users_settings(tmp_path, monkeypatch, capsys):
    words = [*SWEEP, "seed=0,1,2", "hydra/launcher=submitit_slurm", "hydra.launcher.partition=gpu"]
    programs = tmp_path / "bin"
    programs.mkdir()
    monkeypatch.setenv("PATH", str(programs))
    assert main(words) == 2 and "no sbatch here" in capsys.readouterr().err
    for name in ("sbatch", "srun"):
        (programs / name).write_text('#!/bin/sh\n/bin/cp "$1" script.sh\necho "invalid partition" >&2\nexit 1\n')
        (programs / name).chmod(0o755)
    assert main([*words, "hydra.launcher.partitoin=x"]) == 2 and "partitoin" in capsys.readouterr().err
    assert main([*words, "hydra.launcher.qos=long", "hydra.launcher.gpus_per_node=1"]) == 2
    assert "Slurm refused the jobs: invalid partition" in capsys.readouterr().err
    asked = {line.removeprefix("#SBATCH --") for line in Path("script.sh").read_text().splitlines()}
    assert {"array=0-2%3", "partition=gpu", "qos=long", "gpus-per-node=1", "time=240", "signal=USR2@120"} <= asked
