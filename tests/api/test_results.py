"""What the functions return."""

import copy
import os
import socket
from pathlib import Path

import numpy as np
import pytest

import rlexp
from rlexp import RequestError
from rlexp.cli.main import main
from rlexp.config.keywords import Words
from tests.study.synthetic import write_run, write_seeds
from tests.support.running import rows
from tests.support.tiny import SHORT, SIZES, UNTIMED, Walk, tiny


def test_a_result_has_its_progress_and_curve_wherever_the_caller_goes(tmp_path):
    result = tiny(env=Walk, eval={"every_steps": 16, "episodes": 1}, out="<b>run")
    logged = rows(result.folder)
    os.chdir(tmp_path.parent)
    assert [row.dropna().to_dict() for _, row in result.progress.iterrows()] == [pytest.approx(row) for row in logged]
    curves = {line.get_label(): line.get_xydata().tolist() for line in result.plot().axes[0].lines}
    assert curves["eval/mean_reward"] == [[16, 5], [32, 5]] and curves["test/mean_reward"] == [[32, 5]]
    assert "&lt;b&gt;run" in (page := result._repr_html_()) and "test return 5.0" in page and "image/png" in page
    assert rlexp.evaluate(copy.deepcopy(result), episodes=1).mean == 5
    with pytest.raises(RequestError, match="Did you mean train/loss"):
        result.plot("train/los")


def test_evaluate_gives_the_commands_scores_and_plays_a_policy_as_it_is_now(capsys):
    result = tiny(env="CartPole")
    done = rlexp.evaluate(result, episodes=3, test=True, n_envs=1)
    assert np.mean(done.returns[:2]) == result.test_return_mean and list(done.lengths) == list(done.returns)
    assert (done.mean, done.std) == (np.mean(done.returns), np.std(done.returns))
    policy = rlexp.load_policy(result)
    policy.module.network.head.bias.data[1] = 100
    assert rlexp.evaluate(policy, "episodes=3", test=True).mean < 11 < done.mean
    with pytest.raises(RequestError, match="Did you mean episodes"):
        rlexp.evaluate(result, episode=3)


def test_a_list_is_swept_over_unless_the_key_holds_one():
    settings = {"seed": range(2), "algo": {"gamma": np.array([0.5, 1]), "net_arch": [8, 8]}, "logger": ["wandb"]}
    words = Words([{"algo.net_arch": [[4], [8, 8]], "env.kwargs.size": (1, 2)}], settings, sweeping=True).words
    assert words == [
        *("algo.net_arch=[4],[8,8]", "env.kwargs.size={_tuple_:[1,2]}"),
        *("seed=0,1", "algo.gamma=0.5,1.0", "algo.net_arch=[8,8]", "logger=[wandb]"),
    ]
    with pytest.raises(RequestError, match="seed has no values"):
        rlexp.sweep(algo="ppo", env=Walk, seed=[])
    with pytest.raises(RequestError, match="both called <lambda>"):
        rlexp.sweep(algo="ppo", env=[lambda: Walk(1), lambda: Walk(2)])


def test_a_sweep_and_a_search_take_objects_to_their_jobs(new_session, capsys):
    def poor():
        return Walk(pay=1)

    def rich():
        return Walk(pay=2)

    small = SHORT, UNTIMED, {"algo": SIZES["ppo"]}
    study = rlexp.sweep(*small, algo="ppo", env=[poor, rich], out="study")
    assert [job.test_return_mean for job in study.jobs] == [5, 10] and not study.failed
    assert rlexp.evaluate(rlexp.load_runs(study).folder[1], episodes=1).mean == 10
    new_session()
    assert main(["resume", "study", "steps=48"]) == 2 and "env=poor" in capsys.readouterr().err
    assert not rlexp.resume(study, env=[poor, rich], steps=48).failed
    assert list(rlexp.load_runs(study).steps) == [48, 48]

    settings = {"trials": 2, "seeds": 1, "confirm_seeds": 0, "space": "none", "sampler": "random"}
    found = rlexp.search(*small, algo="ppo", env=Walk, env__kwargs={"pay": [1, 3]}, search=settings)
    assert found.score == 5 * found.best["env.kwargs.pay"] and found.config.exists()


def test_objects_that_cannot_reach_a_job_are_refused_before_anything_is_written():
    with socket.socket() as line, pytest.raises(RequestError, match="cannot be sent to a job's process"):
        rlexp.sweep(algo="ppo", env=lambda: Walk(line), seed=[0, 1])
    with pytest.raises(RequestError, match="Only jobs on this machine can be given objects from Python: env=Walk"):
        rlexp.sweep("hydra/launcher=submitit_local", algo="ppo", env=Walk)
    assert not list(Path().iterdir())


def test_runs_load_as_a_table_and_their_report_is_the_commands():
    write_seeds("runs/slow", [10, 20, 30], typed={"algo.learning_rate": 0.5})
    write_seeds("runs/fast", [70, 80, 90], typed={"algo.learning_rate": 0.25})
    write_run("runs/broken", None, status="failed", error="It broke", seed=9)
    runs = rlexp.load_runs(Path("runs"))
    finished = runs[runs.status == "finished"]
    assert finished.groupby("algo.learning_rate").test_return_mean.mean().to_dict() == {0.25: 80, 0.5: 20}
    assert list(runs.problem.dropna()) == ["at step 1,000: It broke"]
    made = rlexp.report("runs", threshold=np.float32(50), group_by=("learning_rate",), out=Path("mine.html"))
    assert made.page == Path("mine.html") and made.page.exists()
    assert list(made.table.iqm.dropna()) == [80, 20] and list(made.table.reached.dropna()) == [3, 0]
    with pytest.raises(RequestError, match="Did you mean threshold"):
        rlexp.report("runs", treshold=1)
