"""Logs of other tools, written by those tools' own writers, and published curves."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import yaml
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import ResultsWriter, load_results
from torch.utils.tensorboard import SummaryWriter

from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.study.report.runs import read_runs
from tests.study.reporting import plotted, report
from tests.study.synthetic import write_run

CARTPOLE = "CartPole-v1"
pytestmark = pytest.mark.usefixtures("no_figure_files")


def write_monitor(folder, returns, env=CARTPOLE):
    Path(folder).mkdir(parents=True, exist_ok=True)
    writer = ResultsWriter(str(folder), {"t_start": 1e9, "env_id": env})
    for number, value in enumerate(returns, 1):
        writer.write_row({"r": value, "l": 10, "t": number})
    writer.close()


def write_evaluations(folder, score):
    Path(folder).mkdir(parents=True, exist_ok=True)
    results = np.array([[0, 0], [score - 1, score + 1]])
    np.savez(Path(folder, "evaluations.npz"), timesteps=[500, 1000], results=results, ep_lengths=results)


def test_a_real_run_of_stable_baselines3_is_scored_from_whichever_logs_it_left(capsys):
    folder = Path("runs/a2c")
    model = A2C("MlpPolicy", make_vec_env(CARTPOLE, 2, monitor_dir=str(folder)), n_steps=50, seed=0, device="cpu")
    model.set_logger(configure(str(folder), ["csv", "tensorboard"]))
    exam = EvalCallback(make_vec_env(CARTPOLE), n_eval_episodes=2, eval_freq=50, log_path=str(folder / "eval"))
    model.learn(200, exam, log_interval=1)
    model.logger.close()
    episodes = load_results(str(folder))
    row = report("metric=rollout/ep_rew_mean")[CARTPOLE, "a2c (SB3)"]
    assert row["iqm"] == pytest.approx(episodes.r.mean())
    assert plotted("curves_steps", "a2c (SB3)", "x") == episodes.l.cumsum().tolist()
    for origin, pattern in (
        ("evaluations.npz, of 2", "*.npz"),
        ("progress.csv", "progress.csv"),
        ("TensorBoard", "events*"),
    ):
        (row,) = report().values()
        assert (row["iqm"], row["runs"]) == (exam.last_mean_reward, 1) and origin in capsys.readouterr().out
        next(folder.rglob(pattern)).unlink()


def test_unlike_scores_are_named_and_warned_of(capsys):
    write_run("runs/ours", 300, typed={"algo.gamma": 0.5})
    for seed in range(2):
        write_monitor(f"theirs/ppo/seed_{seed}", [0] * 50 + [100 + seed] * 100)
    rows = report("theirs")
    assert {group: (row["iqm"], row["seeds"], row["scored_by"]) for (_, group), row in rows.items()} == {
        "dqn": (300, 1, "test return"),
        "ppo (SB3)": (100.5, 2, "last training return"),
    }
    for text in (capsys.readouterr().out, Path("runs/report.html").read_text(encoding="utf-8")):
        assert "ppo (SB3) is scored by the mean of the last 100 training episodes in monitor.csv" in text
        assert "Unlike scores are compared: the test return of dqn; the last training return of ppo (SB3)" in text
        assert "Unlike curves" in text and "Every run has metric=rollout/ep_rew_mean" in text
    assert report("theirs", "metric=rollout/ep_rew_mean")[CARTPOLE, "dqn"]["iqm"] == 150
    assert "Unlike" not in capsys.readouterr().out
    assert list(report("theirs", "metric=eval/mean_reward")) == [(CARTPOLE, "dqn")]
    assert "no score: has no eval/mean_reward" in capsys.readouterr().out


def test_the_zoos_runs_are_grouped_by_their_settings_and_run_no_code():
    for number, (seed, gamma, kwargs) in enumerate(
        [(7, 0.9, None), (8, 0.9, None), (7, 0.5, None), (7, 0.9, {"g": 2})]
    ):
        folder = Path(f"runs/ppo/{CARTPOLE}_{number + 1}")
        write_evaluations(folder, 10 * number)
        (folder / CARTPOLE).mkdir()
        arguments = OrderedDict(algo="ppo", env=CARTPOLE, seed=seed, env_kwargs=kwargs)
        (folder / CARTPOLE / "args.yml").write_text(yaml.dump(arguments))
        config = yaml.dump(OrderedDict(gamma=gamma, net_arch=(8, 8), activation="CODE"))
        (folder / CARTPOLE / "config.yml").write_text(config.replace("CODE", "!!python/object/apply:os.mkdir [ran]"))
    write_run("runs/ours", 1)
    assert {key: row["iqm"] for key, row in report().items()} == {
        (CARTPOLE, "dqn"): 1,
        (CARTPOLE, "ppo (Zoo) gamma=0.9"): 5,
        (CARTPOLE, "ppo (Zoo) gamma=0.5"): 20,
        (f"{CARTPOLE} g=2", "ppo (Zoo)"): 30,
    }
    assert not Path("ran").exists()


def test_cleanrls_events_give_its_name_task_seed_and_training_return(capsys):
    for seed in (1, 2):
        with SummaryWriter(f"runs/{seed}_anything") as writer:
            table = f"|exp_name|c51|\n|seed|{seed}|\n|env_id|Acrobot-v1|\n|track|{seed == 1}|\n|gamma|0.99|"
            writer.add_text("hyperparameters", f"|param|value|\n|-|-|\n{table}")
            for episode in range(1, 5):
                writer.add_scalar("charts/episodic_return", seed * episode, 100 * episode)
    row = report()["Acrobot-v1", "c51 (CleanRL)"]
    assert (row["seeds"], row["iqm"]) == (2, 3.75)
    assert plotted("curves_steps", "c51 (CleanRL)") == [1.5, 2.25, 3, 3.75]
    assert "training episodes in charts/episodic_return" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("PPO_1 PPO_2 SAC_1", [("PPO", 1, None), ("PPO", 2, None), ("SAC", 1, None)]),
        ("td3/0/eval td3/run07", [("td3", 0, None), ("td3", 7, None)]),
        ("0 1", [("runs", 0, None), ("runs", 1, None)]),
        ("batch_32 batch_64", [("batch_32", "runs/batch_32", None), ("batch_64", "runs/batch_64", None)]),
        ("ppo_Ant-v5_seed3 Ant-v5/sac/s4", [("sac", 4, "Ant-v5"), ("ppo", 3, "Ant-v5")]),
    ],
)
def test_a_folders_name_gives_the_method_the_seed_and_the_task(folders, expected):
    for folder in folders.split():
        write_evaluations(f"runs/{folder}", 1)
    runs, left_out = read_runs([Path("runs")], [])
    assert [(run.settings["algo.name"].removesuffix(" (SB3)"), run.seed, run.env_id) for run in runs] == expected
    assert left_out == []


def test_a_log_that_names_no_task_joins_the_only_one_or_the_one_in_its_path(capsys):
    write_run("runs/ours")
    write_evaluations("runs/ppo", 5)
    assert (CARTPOLE, "ppo (SB3)") in report()
    assert "Taken to be on CartPole-v1, since they name no environment: runs/ppo" in capsys.readouterr().out
    write_run("runs/rush", env_file="Rush", untyped={"env.kwargs.g": 2})
    write_monitor("runs/Rush/sac", [1])
    write_monitor("runs/td3", [1])
    theirs = {key for key in report() if "SB3" in key[1]}
    assert theirs == {("unknown environment", "ppo (SB3)"), ("Rush", "sac (SB3)"), (CARTPOLE, "td3 (SB3)")}


def test_every_folder_that_yields_nothing_is_named(capsys):
    write_evaluations(write_run("runs/ours") / "superseded", 1)
    for name in (
        "runs/notes/deep/a.txt",
        "runs/cut/evaluations.npz",
        "runs/quiet/events.out.tfevents.1",
        "other/x.csv",
    ):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text("a,b\n1,2\n")
    report("other")
    capsys.readouterr()
    assert len(report("other")) == 1  # and now beside the first report's files
    listed = capsys.readouterr().out.partition("Left out:\n")[2]
    assert [line.strip() for line in listed.splitlines() if line[:3] in ("  r", "  o")] == [
        "runs/cut",
        "runs/quiet",
        "other",
        "runs/notes",
    ]
    assert "evaluations.npz is not as EvalCallback writes it" in listed and "Nothing in other could be read" in listed


CURVES = "method,env,seed,step,return\nA,CartPole,0,1000,1.5\nA,CartPole,0,2000,1250.25\nA,CartPole,1,1000,-3\n"


def curves_in(content):
    Path("paper.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    runs, _ = read_runs([Path("paper.csv")], [])
    curves = (run.logged["published"].against("time/total_timesteps") for run in runs)
    return [(run.settings["algo.name"], *map(list, curve)) for run, curve in zip(runs, curves, strict=True)]


def test_published_curves_stand_beside_ours(capsys):
    write_run("runs/ours", 100)
    Path("paper.csv").write_text(CURVES)
    row = report("paper.csv")[CARTPOLE, "A (published)"]
    assert (row["seeds"], row["iqm"]) == (2, 623.625)
    assert "the published return of A (published)" in capsys.readouterr().out
    Path("runs/paper.csv").write_text(CURVES.replace("return", "Eval return"))
    assert report("metric=eval/mean_reward")[CARTPOLE, "A (published)"]["iqm"] == 623.625
    assert "Unlike" not in capsys.readouterr().out
    assert main(["report", "paper.csv"]) == 0 and Path("report.html").exists()


@pytest.mark.parametrize(
    "content",
    [
        CURVES,
        CURVES.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "Figure 3, redrawn\n\n"
        + CURVES.replace(",", ";").replace(".", ",").replace("000;", ".000;")
        + ";;;;\nSource: us\n",
        CURVES.replace("method,env,seed,step,return", "Algorithm, Task, Run, Time steps, Mean Reward"),
        CURVES.replace("1250.25", '"1,250.25"').replace("2000", "2k").replace("1000", "1e3").replace("-3", "−3"),
        CURVES.replace("A,CartPole,1", "a ,cartpole,1") + "A,CartPole,1,2000,n/a\n",
        CURVES.replace("A,CartPole,0,2", "\uff21.,CartPole,0.0,2"),
        "step,method,seed,return\n2000,A,0,1250.25\n1000,A,1,-3\n1000,A,0,1.5\n",
    ],
)
def test_published_curves_read_the_same_however_they_were_saved(content):
    assert curves_in(content) == [("A (published)", [1000, 2000], [1.5, 1250.25]), ("A (published)", [1000], [-3])]


def test_a_file_may_have_a_column_for_each_method():
    assert curves_in("Step,A,B\n1,5,\n2,6,7\n") == [("A (published)", [1, 2], [5, 6]), ("B (published)", [2], [7])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("frames,return\n4,1\n", "no column named step"),
        ("steps (millions),return\n4,1\n", "no column named step"),
        ("step,return\n0.5,1\n", "'0.5' as step, not a whole number; mend line 2"),
        ("step;return\n10;1,234\n", "may have thousands or decimals"),
        ("step,return\n10,1,5\n", "more cells than headings on line 2"),
        ("step,return\n10,1\n10,2\n", "two returns for step 10, on lines 2 and 3"),
        ("step,return,score\n10,1,2\n", "both return and score"),
        ("method,step,return\nA,1,1\n,2,2\n", "no method on line 3"),
        ("method,step,loss\nA,1,1\n", "no column named return"),
        ("step,return\n", "no row with a step and a return"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_fault_in_published_curves_is_named(content, message):
    with pytest.raises(RequestError, match=message):
        curves_in(content)


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        ("SAC,SAC_std,TD3 (mean)", {"SAC": (1, 1), "TD3": (1, 3)}),
        ("seed0,Seed 1,run_2", {"paper": (3, 2)}),
        ("SAC seed 0,SAC seed 1,Minimax", {"SAC": (2, 1.5), "Minimax": (1, 3)}),
        ("mean,std,95% CI", {"paper": (1, 1)}),
    ],
)
def test_a_column_may_be_a_seed_a_mean_or_a_spread(headings, expected, no_figure_files):
    Path("runs").mkdir()
    Path("runs/paper.csv").write_text(f"step,{headings}\n10,0,0,0\n20,1,2,3\n")
    rows = report("runs/paper.csv", "smooth=0.9")
    assert {
        name.removesuffix(" (published)"): (row["seeds"], row["iqm"]) for (_, name), row in rows.items()
    } == expected
    assert all(plotted("curves_steps", name)[-1] == row["iqm"] for (_, name), row in rows.items())
