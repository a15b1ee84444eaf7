import json
from pathlib import Path

import pytest

from rlexp.cli.main import main
from tests.support.running import QUIET, same_weights, small, train

SWEEP = ["-m", *QUIET, *small("dqn"), "out=root"]


def jobs():
    return {job["folder"]: job for job in json.loads(Path("root/sweep.json").read_text())["jobs"]}


def test_a_job_is_the_same_as_the_run_alone(capsys):
    assert main([*SWEEP, "algo=dqn,double_dqn", "seed=range(2)", "steps=1e2"]) == 0
    assert list(jobs()) == ["algo-dqn_seed-0", "algo-dqn_seed-1", "algo-double_dqn_seed-0", "algo-double_dqn_seed-1"]
    assert same_weights("root/algo-double_dqn_seed-0", train(*small("double_dqn"), "steps=100").folder)
    assert "algo-double_dqn_seed-1  finished" in capsys.readouterr().out


def test_a_job_that_fails_does_not_stop_the_others(capsys):
    assert main([*SWEEP, "algo.learning_rate=1e30,-1,0.001"]) == 1
    errors = [job["error"] for job in jobs().values()]
    assert "NaN" in errors[0] and "must be a number" in errors[1] and errors[2] is None
    assert all(error in capsys.readouterr().err for error in errors[:1])


@pytest.mark.parametrize("mistake", ["algo.gama=1", "algo.gamma=2", "seed=range(20000)", "seed=interval(0,1)"])
def test_a_mistake_in_every_job_writes_nothing(mistake, tmp_path):
    assert main([*SWEEP, "steps=10,20", mistake]) == 2
    assert not list(tmp_path.iterdir())


def test_a_sweep_can_be_given_more_seeds_and_more_steps():
    assert main([*SWEEP, "seed=0,1"]) == 0
    written = Path("root/seed-1/final.safetensors").stat().st_mtime_ns
    assert main([*SWEEP, "seed=1,2"]) == 2
    assert main([*SWEEP, "seed=1,2", "resume=auto"]) == 0
    assert list(jobs()) == ["seed-0", "seed-1", "seed-2"]
    assert Path("root/seed-1/final.safetensors").stat().st_mtime_ns == written
    assert main(["resume", "root", "steps=220"]) == 0
    assert [json.loads(Path("root", name, "summary.json").read_text())["steps"] for name in jobs()] == [220] * 3


def test_values_that_look_alike_as_names_get_folders_of_their_own():
    assert main([*SWEEP, "steps=2", "algo.net_arch=[4,4],[44],[4]"]) == 0
    assert len(jobs()) == 3 and not any(set(name) & set("=[], ") for name in jobs())


def test_an_experiment_may_declare_its_sweep():
    Path("conf/experiment").mkdir(parents=True)
    declared = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4', algo.gamma: '0.5,0.9'}}}"
    Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\n{declared}\n")
    assert main([*SWEEP[1:], "experiment=mine", "steps=2", "algo.gamma=0.7"]) == 0
    assert list(jobs()) == ["seed-3", "seed-4"]
