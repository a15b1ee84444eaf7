import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.run.hardware import choose_device
from rlexp.study.launchers import Launcher, Task
from rlexp.study.sweep import Job, Sweep
from tests.support.running import COMMAND, QUIET, command, same_weights, small, train
from tests.support.sweeping import FAULTY, SWEEP, is_training, jobs, summary, wait_until


def test_a_job_is_the_same_as_the_run_alone(capsys):
    assert main([*SWEEP, "algo=dqn,double_dqn", "seed=range(2)", "steps=1e2", "jobs=2"]) == 0
    assert list(jobs()) == ["algo-dqn_seed-0", "algo-dqn_seed-1", "algo-double_dqn_seed-0", "algo-double_dqn_seed-1"]
    assert same_weights("root/algo-double_dqn_seed-0", train(*small("double_dqn"), "steps=100").folder)
    assert "algo-double_dqn_seed-1  finished" in capsys.readouterr().out


def test_jobs_share_the_cores_and_that_changes_no_bit():
    large, cores = ["algo=sac", "env=Pendulum", "steps=120"], len(os.sched_getaffinity(0))
    assert main(["-m", *QUIET, *large, f"jobs={cores}", "out=root"]) == 0
    assert summary("seed-0")["threads"] == 1
    assert same_weights("root/seed-0", train(*large, "threads=2").folder)


def test_a_sweep_loads_no_pytorch_before_its_launcher_can_start_loading_it_too():
    script = "import sys, rlexp.cli.train, rlexp.commands.sweep, rlexp.commands.search; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_slots_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    chosen = []
    for slot in "012":
        monkeypatch.setenv("RLEXP_GPU", slot)
        chosen.append((choose_device("auto").index, choose_device("cuda:0").index))
    assert chosen == [(0, 0), (1, 0), (0, 0)]


def test_no_failure_stops_the_others_and_each_is_shown_and_kept(capsys):
    assert main([*FAULTY, "env.kwargs.fault=KeyError,SystemExit,SIGKILL,none", "algo.learning_rate=0.001"]) == 1
    assert main([*SWEEP, "algo.learning_rate=1e30,-1,0.001", "resume=auto", "jobs=2"]) == 1
    expected = ["KeyError", "SystemExit", "killed by signal 9", None, "NaN", "must be a number", None]
    printed = capsys.readouterr()
    for (name, job), error in zip(jobs().items(), expected, strict=True):
        assert job["status"] == ("failed" if error else "finished")
        if error:
            assert all(error in text for text in (job["error"], Path("root", name, "error.txt").read_text(), *printed))
    assert 'probes.py", line' in printed.err and "5 of 7 runs failed" in printed.out
    assert summary("env.kwargs.fault-SIGKILL_seed-0")["status"] == "failed"


def test_an_error_is_shown_while_other_jobs_still_run_and_a_signal_saves_them():
    words = [*FAULTY, "env.kwargs.fault=none,KeyError", "seed=0,1", "steps=1e9", "log.every_steps=100", "jobs=3"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as sweep:
        assert "failed" in sweep.stderr.readline()
        wait_until(lambda: all(is_training(f"env.kwargs.fault-none_seed-{seed}") for seed in (0, 1)))
        sweep.send_signal(signal.SIGINT)
        assert "To continue: rlexp resume root" in sweep.stderr.read()
    assert sweep.returncode == 130
    for seed in (0, 1):
        name = f"env.kwargs.fault-none_seed-{seed}"
        assert jobs()[name]["status"] == summary(name)["status"] == "interrupted"
        assert list(Path("root", name, "checkpoints").iterdir())


def test_resume_skips_continues_and_starts_and_no_job_outlives_a_killed_sweep(tmp_path):
    endless = [*SWEEP, "horizon=100", "log.every_steps=100"]
    with subprocess.Popen([*COMMAND, *endless, "steps=50,1e9,60"], stdout=subprocess.DEVNULL) as sweep:
        stopped = "steps-1000000000.0_seed-0"
        wait_until(lambda: is_training(stopped))
        sweep.kill()
    wait_until(lambda: summary(stopped)["status"] == "interrupted")
    assert [job["status"] for job in jobs().values()] == ["finished", "running", "waiting"]
    Path("elsewhere").mkdir()
    episodes = summary(stopped)["episodes"] + 5
    wait_until(
        lambda: command("resume", "../root", f"max_episodes={episodes}", "jobs=2", cwd="elsewhere").returncode == 0
    )
    assert [job["status"] for job in jobs().values()] == ["finished"] * 3
    assert same_weights(
        Path("root", stopped), train(*endless[1:], "steps=1e9", f"max_episodes={episodes}", "out=null").folder
    )


def test_the_record_says_running_before_a_job_starts_and_waiting_if_it_cannot(tmp_path):
    seen = []

    class RefusesTheSecond(Launcher):
        slots = 1

        def start(self, tasks):
            seen.append([job["status"] for job in jobs().values()])
            if tasks[0].name == "b":
                raise RequestError("no room")

        def wait(self, seconds):
            return [(tasks["a"], 1)]

    Path("root").mkdir()
    tasks = {name: Task(name, tmp_path / "root" / name, tmp_path, 1, print) for name in "abc"}
    with pytest.raises(RequestError, match="no room"):
        Sweep({}, [Job(name, []) for name in tasks]).run(Path("root"), tasks, RefusesTheSecond())
    assert seen == [["running", "waiting", "waiting"], ["failed", "running", "waiting"]]
    assert [job["status"] for job in jobs().values()] == ["failed", "waiting", "waiting"]


@pytest.mark.parametrize(
    "mistake",
    ["algo.gama=1", "algo.gamma=2", "seed=range(20000)", "seed=interval(0,1)", "jobs=0", "jobs=1,2", "jobs=9999"],
)
def test_a_mistake_in_every_job_writes_nothing(mistake, tmp_path):
    assert main([*SWEEP, "steps=10,20", mistake]) == 2
    assert not list(tmp_path.iterdir())


def test_counts_that_are_not_whole_are_refused_by_key(tmp_path, capsys):
    assert main([*SWEEP, "steps=1.5,-1,true"]) == 2
    assert "steps must be a whole number" in capsys.readouterr().err and not list(tmp_path.iterdir())
    assert main([*SWEEP, "steps=3e1,1.5"]) == 1
    good, bad = jobs().values()
    assert summary(good["folder"])["steps"] == 30 and "steps must be a whole number" in bad["error"]


def test_jobs_without_a_sweep_is_a_mistake(capsys):
    assert main([*SWEEP[1:], "jobs=2"]) == 2
    assert "Add -m" in capsys.readouterr().err


def test_a_sweep_can_be_given_more_seeds_and_more_steps():
    assert main([*SWEEP, "seed=0,1"]) == 0
    written = Path("root/seed-1/final.safetensors").stat().st_mtime_ns
    assert main([*SWEEP, "seed=1,2"]) == 2
    assert main([*SWEEP, "seed=1,2", "resume=auto"]) == main(["resume", "root"]) == 0
    assert list(jobs()) == ["seed-0", "seed-1", "seed-2"]
    assert Path("root/seed-1/final.safetensors").stat().st_mtime_ns == written
    assert main(["resume", "latest", "steps=220"]) == 0
    assert [summary(name)["steps"] for name in jobs()] == [220] * 3


def test_values_that_look_alike_as_names_get_folders_of_their_own():
    assert main([*SWEEP, "steps=2", "algo.net_arch=[4,4],[44],[4]", "jobs=2"]) == 0
    assert len(jobs()) == 3 and not any(set(name) & set("=[], ") for name in jobs())


def test_an_experiment_may_declare_its_sweep():
    Path("conf/experiment").mkdir(parents=True)
    declared = "jobs: 2\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4', algo.gamma: '0.5,0.9'}}}"
    Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\n{declared}\n")
    assert main([*SWEEP[1:], "experiment=mine", "steps=2", "algo.gamma=0.7"]) == 0
    assert list(jobs()) == ["seed-3", "seed-4"]


def test_jobs_are_numbered_as_hydra_numbers_them_and_keep_their_numbers():
    Path("conf/experiment").mkdir(parents=True)
    hydra = "hydra: {run: {dir: single}, sweep: {dir: 'ro${oc.select:nothing,ot}'}}"
    Path("conf/experiment/numbered.yaml").write_text(f"test: {{episodes: '${{hydra:job.num}}'}}\n{hydra}\n")
    Path("conf/experiment/short.yaml").write_text("max_episodes: 1\n")
    words = ["-m", "algo=q_table", "env=Taxi", "+experiment=numbered", "+experiment=short", "hydra/launcher=joblib"]
    words += ["eval.every_steps=0", "env.max_episode_steps=5"]

    def numbers():
        configs = {name: yaml.safe_load(Path("root", name, "config.yaml").read_text()) for name in jobs()}
        assert {config["max_episodes"] for config in configs.values()} == {1}
        return {name.removeprefix("gamma-"): config["test"]["episodes"] for name, config in configs.items()}

    assert main([*words, "seed=5,6", "algo.gamma=0.1,0.2"]) == 0
    assert numbers() == (first := {"0.1_seed-5": 0, "0.2_seed-5": 1, "0.1_seed-6": 2, "0.2_seed-6": 3})
    assert main([*words, "seed=6", "algo.gamma=0.3,0.2", "resume=auto"]) == 0
    assert numbers() == first | {"0.3_seed-6": 4}


def test_a_jobs_number_can_be_its_seed_and_the_sweeps_folder_wins_over_a_runs():
    words = [*SWEEP[:-1], "steps=2", "algo.gamma=0.1,0.2", "seed=${hydra:job.num}", "hydra.launcher.n_jobs=2"]
    assert main([*words, "hydra.sweep.dir=root", "hydra.run.dir=single"]) == 0
    assert {name: summary(name)["seed"] for name in jobs()} == {"gamma-0.1_seed-0": 0, "gamma-0.2_seed-1": 1}


def test_settings_that_only_presets_make_differ_are_pointed_out(capsys):
    for algo, values in (("dqn", "gamma: 0.5, tau: 0.1"), ("double_dqn", "gamma: 0.6, tau: 0.2")):
        Path(f"conf/preset/mine/{algo}").mkdir(parents=True)
        Path(f"conf/preset/mine/{algo}/CartPole.yaml").write_text(f"algo: {{{values}}}\n")
    assert main([*SWEEP, "preset=mine", "algo=dqn,double_dqn", "algo.tau=1", "steps=2", "jobs=2"]) == 0
    assert "the presets also differ in algo.gamma (0.5, 0.6). To compare" in capsys.readouterr().err
