"""Launchers against a real Ray cluster on loopback, submitit's local executor, and a stand-in for sbatch."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rlexp.cli.main import main
from rlexp.commands.jobs import Origin
from rlexp.study.launchers.ray_cluster import count_fitting
from tests.support import real_slurm
from tests.support.running import COMMAND, ROOT, command, same_weights, train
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
            f"options = dict(gcs_server_port={port}, node_ip_address='127.0.0.1', num_cpus=2, num_gpus=1)\n"
            "options.update(include_dashboard=False, object_store_memory=10**8)\n"
            "cluster = Cluster(True, head_node_args=options)\n"
            "print('ready', flush=True); sys.stdin.read(); cluster.shutdown()\n"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        left_out = ("RAY_ADDRESS", "CUDA_VISIBLE_DEVICES", "WANDB_SERVICE")  # its one GPU is only a number to Ray
        head_environment = {key: value for key, value in environment.items() if key not in left_out}
        with subprocess.Popen([sys.executable, "-c", script], env=head_environment, **pipes) as head:
            assert "ready\n" in head.stdout
            yield environment


@pytest.mark.slow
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


def test_ray_hides_gpus_that_were_not_asked_for_counts_those_that_were_and_passes_wandbs_variables(ray_environment):
    script = """
import json, os, pathlib
from rlexp.study.launchers import Ray, Task
def look():
    pathlib.Path("seen.json").write_text(json.dumps(dict(os.environ)))
for gpus, names_gpu in ((0, False), (0, True), (1, False)):
    ray = Ray({"init": {"logging_level": "error"}, "remote": {"num_cpus": 1, "num_gpus": gpus}}, 8)
    ray.open(pathlib.Path(), 1)
    ray.start([Task("job", pathlib.Path("job").absolute(), pathlib.Path.cwd(), 0, look, names_gpu=names_gpu)])
    assert ray.wait(120)[0][1] == 0
    seen = json.loads(pathlib.Path("seen.json").read_text())
    print(json.dumps([ray.parallelism, *map(seen.get, ("CUDA_VISIBLE_DEVICES", "WANDB_PROJECT", "WANDB_SERVICE"))]))
    ray.close()
"""
    environment = ray_environment | {"WANDB_PROJECT": "mine", "WANDB_SERVICE": "a socket on this machine"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    seen = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("[")]
    assert seen == [[2, "", "mine", None], [2, None, "mine", None], [1, "0", "mine", None]], result.stderr
    assert result.stderr.count("Warning: The runs ask Ray for no GPU") == 2


@pytest.mark.parametrize(
    ("needs", "fitting"),
    [
        ({"CPU": 1}, 10),
        ({"CPU": 3}, 2),
        ({"CPU": 1, "GPU": 1}, 2),
        ({"CPU": 1, "GPU": 0.4}, 4),
        ({"TPU": 1}, 0),
        ({}, 99),
    ],
)
def test_runs_are_fitted_into_rays_nodes_one_by_one(needs, fitting):
    assert count_fitting(needs, [{"CPU": 5, "GPU": 2}, {"CPU": 5}], most=99) == fitting


def test_a_job_knows_whether_its_device_names_a_gpu():
    origin = Origin("", None, [], ".", {}, 1)
    tasks = [origin.task(Path(), "job", [], {"device": device}, None) for device in ("auto", "cpu", "cuda", "cuda:1")]
    assert [task.names_gpu for task in tasks] == [False, False, True, True]


def test_a_pre_empted_submitit_job_saves_and_goes_on():
    faults = ["env.kwargs.fault=SIGUSR2,SIGTERM", "env.kwargs.marker=${env.kwargs.fault}"]
    assert main([*FAULTY, *faults, "hydra/launcher=submitit_local", "jobs=2"]) == 0
    for name in jobs():
        assert "from step 100" in Path("root", name, "run.log").read_text() and same_as_unbroken(name)
    assert "Requeued job" in Path("root/env.kwargs.fault-SIGUSR2_seed-0/output.log").read_text()


def test_a_signal_saves_a_job_of_submitits_stand_in():
    words = [*SWEEP, "steps=1e9", "log.every_steps=100", "hydra/launcher=submitit_local"]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL) as sweep:
        wait_until(lambda: is_training("seed-0"))
        sweep.send_signal(signal.SIGINT)
    assert (sweep.returncode, summary("seed-0")["status"], jobs()["seed-0"]["status"]) == (130, *["interrupted"] * 2)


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


@pytest.mark.slow
def test_the_slurm_launcher_under_a_real_slurm():
    if not real_slurm.is_available():
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
    under_slurm = [*real_slurm.ISOLATED, sys.executable, "-m", real_slurm.__name__]
    assert (
        subprocess.run([*under_slurm, sys.executable, "-m", "pytest", "tests/study/test_slurm.py"], cwd=ROOT).returncode
        == 0
    )
