"""The Slurm launcher against stand-in commands. A slow test in test_clusters.py runs this under a real Slurm."""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
import submitit

from rlexp.cli.main import main
from rlexp.study.launchers import Submitit, Task
from rlexp.study.launchers.slurm_queue import job_states
from rlexp.study.sweep import Job, Sweep
from tests.support import pre_empted, real_slurm, slurm_stand_in
from tests.support.running import COMMAND, same_weights, train
from tests.support.sweeping import SWEEP, is_training, jobs, summary, wait_until

ON_SLURM = [*SWEEP, "hydra/launcher=submitit_slurm", "hydra.launcher.array_parallelism=1", "log.every_steps=100"]
IS_REAL = real_slurm.MARK in os.environ


@pytest.fixture(autouse=True)
def _a_slurm(tmp_path, monkeypatch):
    if not IS_REAL:
        slurm_stand_in.install(tmp_path / "bin")
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    yield
    for job in in_the_queue():
        subprocess.run(["scancel", job])
    wait_until(lambda: not in_the_queue())


def in_the_queue():
    return {job: state for job, state in job_states().items() if state in ("PENDING", "RUNNING", "COMPLETING")}


def arrays():
    return {job.partition("_")[0] for job in job_states()}


def run_on_slurm(works, **settings):
    Path("root").mkdir()
    tasks = {name: Task(name, Path("root", name).absolute(), Path.cwd(), 0, work) for name, work in works.items()}
    launcher = Submitit("slurm", 5, timeout_min=60, cpus_per_task=1, **settings)
    launcher.open(Path("root"), 1)
    return Sweep({}, [Job(name, []) for name in tasks]).run(Path("root"), tasks, launcher)


def test_a_pre_empted_job_is_requeued_whenever_the_two_signals_come(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    works = {name: partial(pre_empted.work, Path("root", name).absolute(), name) for name in pre_empted.MOMENTS}
    assert [(job.status, job.error) for job in run_on_slurm(works, array_parallelism=2)] == [("finished", None)] * 4
    for name in works:
        *earlier, last = Path("root", name, "attempts").read_text().split()
        assert earlier == [earlier[0]] * len(pre_empted.MOMENTS[name]) and last != earlier[0]
        assert summary(name)["threads"] == "1"


def test_a_job_that_dies_or_is_cancelled_in_the_queue_is_reported_without_waiting_for_its_result(monkeypatch):
    monkeypatch.setattr(submitit.Job, "_get_outcome_and_result", lambda job: pytest.fail("it waits 15 s for one"))
    cancel_the_other = 'scancel "${SLURM_ARRAY_JOB_ID}_1"; kill -9 $PPID'
    died, cancelled = run_on_slurm({"died": partial(os.system, cancel_the_other), "cancelled": print})
    assert (died.status, cancelled.status) == ("failed", "failed")
    assert "ended as FAILED" in died.error and "ended as CANCELLED" in cancelled.error


def test_jobs_outlive_a_hang_up_a_resume_follows_them_and_ctrl_c_ends_them(capsys):
    words = [*COMMAND, *ON_SLURM, "seed=0,1,2", "steps=1e9"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as sweep:
        wait_until(lambda: is_training("seed-0"))
        sweep.send_signal(signal.SIGHUP)
        assert "The jobs go on. To follow them: rlexp resume root" in sweep.stderr.read()
    assert sweep.returncode == 129
    submitted, queued = arrays(), in_the_queue()
    assert sorted(queued.values()) == ["PENDING", "PENDING", "RUNNING"]

    record = Path("root/sweep.json").read_text()
    assert main(["resume", "root", "steps=2e9"]) == main(["resume", "root", "hydra/launcher=basic"]) == 2
    assert main([*ON_SLURM, "seed=0,1,2", "steps=2e9", "resume=auto"]) == 2
    assert capsys.readouterr().err.count(f"`scancel {min(queued).partition('_')[0]}` saves and stops them") == 3
    assert Path("root/sweep.json").read_text() == record

    Path("root/sweep.json").write_text(record.replace('"running"', '"waiting"'))  # to see when it has taken them up
    with subprocess.Popen([*COMMAND, "resume", "root"], stdout=subprocess.DEVNULL) as resumed:
        wait_until(lambda: jobs()["seed-0"]["status"] == "running")
        resumed.send_signal(signal.SIGINT)
    assert resumed.returncode == 130 and arrays() <= submitted
    assert [job["status"] for job in jobs().values()] == ["interrupted"] * 3
    assert summary("seed-0")["status"] == "interrupted" and not list(Path("root").glob("*/error.txt"))


if IS_REAL:

    def finishes_as_if_unbroken(disturb):
        words = [*ON_SLURM, "steps=30000", "algo.train_freq=1", "hydra.launcher.cpus_per_task=2"]
        with subprocess.Popen([*COMMAND, *words]) as sweep:
            wait_until(lambda: is_training("seed-0"))
            disturb(*in_the_queue())
        assert sweep.returncode == 0 and "Resuming" in Path("root/seed-0/run.log").read_text()
        assert next(Path("root/.submitit").glob("*/*.out")).read_text().count("Starting with") == 2
        alone = [word for word in words[1:] if not word.startswith("hydra")]
        assert same_weights("root/seed-0", train(*alone, "out=null").folder)

    @pytest.mark.parametrize("seconds_apart", [0.02, 0.25])
    def test_a_run_survives_both_signals(seconds_apart):
        def signal_twice(job):
            subprocess.run(["scancel", "--signal=TERM", job], check=True)
            time.sleep(seconds_apart)
            subprocess.run(["scancel", "--signal=USR2", job], check=True)

        finishes_as_if_unbroken(signal_twice)

    def test_a_run_survives_a_job_of_higher_priority():
        finishes_as_if_unbroken(lambda job: subprocess.run(["srun", "--partition=high", "true"], check=True))

    def test_scancel_saves_the_run_and_ends_it():
        with subprocess.Popen([*COMMAND, *ON_SLURM, "steps=1e9"]) as sweep:
            wait_until(lambda: is_training("seed-0"))
            subprocess.run(["scancel", *in_the_queue()], check=True)
        assert (sweep.returncode, jobs()["seed-0"]["status"]) == (1, "interrupted")
