"""What `rlexp report` concludes. Drawing is slow and has its own tests, so here it is left out."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rlexp.cli.main import main
from rlexp.core.text import UnreadableError
from rlexp.study.report.progress import read_progress
from tests.study.reporting import plotted, report
from tests.study.synthetic import write_run, write_seeds
from tests.support.running import small, train

CARTPOLE, ACROBOT = "CartPole-v1", "Acrobot-v1"
FIVE = [100, 200, 300, 400, 9000]

pytestmark = pytest.mark.usefixtures("no_figure_files")


def groups(rows):
    return [group for _, group in rows]


def test_seeds_form_a_group_named_by_what_differs_and_the_best_comes_first(capsys):
    write_seeds("runs/slow", [10, 20, 30, 40, 250], typed={"algo.learning_rate": 1e-4, "algo.gamma": 0.9})
    write_seeds("runs/deep/er", FIVE, typed={"algo.learning_rate": 1e-3, "algo.gamma": 0.9})
    rows = report()
    assert groups(rows) == ["dqn learning_rate=0.001", "dqn learning_rate=0.0001"]
    best, other = rows.values()
    assert (best["iqm"], best["seeds"], other["iqm"], other["p_best_beats_it"]) == (300, 5, 30, pytest.approx(23 / 25))
    assert best["iqm_low"] < 300 < best["iqm_high"]
    printed = capsys.readouterr().out
    assert "10 runs in 2 groups" in printed and "Warning" not in printed


def test_logging_folders_and_devices_do_not_split_a_group_unless_a_seed_was_run_on_each():
    for seed, changes in enumerate(
        [{}, {"log.verbose": 2}, {"checkpoint.keep": 9, "test.episodes": 7}, {"threads": 4}]
    ):
        write_run(f"runs/{seed}", seed=seed, typed=changes)
    assert report()[CARTPOLE, "dqn"]["seeds"] == 4
    write_run("runs/again", seed=3)
    assert {group: row["seeds"] for (_, group), row in report().items()} == {"dqn threads=4": 1, "dqn": 4}


def test_a_difference_that_nobody_typed_still_splits_and_names_groups():
    write_seeds("runs/a", [1, 2])
    write_seeds("runs/b", [3, 4], untyped={"algo.gamma": 0.5})
    assert groups(report()) == ["dqn gamma=0.5", "dqn gamma=0.99"]


def test_group_by_joins_groups_and_warns_that_they_are_unlike(capsys):
    for algo in ("dqn", "ppo"):
        for gamma in (0.5, 0.9):
            write_seeds(f"runs/{algo}{gamma}", [gamma, gamma], algo=algo, typed={"algo.gamma": gamma})
    rows = report("group_by=gamma")
    assert [(group, row["runs"], row["seeds"]) for (_, group), row in rows.items()] == [
        ("gamma=0.9", 4, 2),
        ("gamma=0.5", 4, 2),
    ]
    printed = capsys.readouterr().out
    assert "group_by puts unlike runs together" in printed and "runs that share a seed are not independent" in printed


def test_environments_are_pooled_by_normalised_score(capsys):
    scores = {
        "dqn": ([100, 200, 300, 500], [-400, -300, -200, -100]),
        "ppo": ([0, 50, 50, 400], [-500, -500, -450, -150]),
    }
    for algo, (cartpole, acrobot) in scores.items():
        write_seeds(f"runs/{algo}/c", cartpole, algo=algo, curve=[0, 0])
        write_seeds(f"runs/{algo}/a", acrobot, algo=algo, env=ACROBOT, curve=[-500, -500])
    write_seeds("runs/a2c", [1, 2], algo="a2c")
    Path("scales.yaml").write_text("CartPole: [0, 1000]\nAcrobot-v1: [-500, 0]\nUnused: [0, 1]\n")
    for words, spans in (([], (500, 400)), (["reference=scales.yaml"], (1000, 500))):
        rows = report(*words)
        for algo, (cartpole, acrobot) in scores.items():
            normalised = np.concatenate([np.array(cartpole) / spans[0], (np.array(acrobot) + 500) / spans[1]])
            assert rows["pooled", algo]["iqm"] == pytest.approx(stats.trim_mean(normalised, 0.25))
        assert rows["pooled", "ppo"]["p_best_beats_it"] == 13 / 16
    assert (rows[ACROBOT, "dqn"]["iqm"], ("pooled", "a2c") in rows) == (-250, False)
    assert "Not pooled, for lack of runs on some environment: a2c." in capsys.readouterr().out
    assert main(["report", "runs", "reference={CartPole:[0,1]}"]) == 2
    assert "reference has no scores for Acrobot-v1" in capsys.readouterr().err


def test_presets_do_not_stop_pooling_but_are_pointed_out(capsys):
    for algo in ("a2c", "ppo"):
        write_seeds(f"runs/{algo}/c", [1, 2], algo=algo, preset="zoo")
        write_seeds(f"runs/{algo}/a", [1, 2], algo=algo, preset="zoo", env=ACROBOT, untyped={"env.n_envs": 16})
    assert {("pooled", "a2c"), ("pooled", "ppo")} <= set(report())
    assert (
        "On CartPole-v1, presets alone make these settings differ: gamma (a2c 0.99, ppo 0.98)"
        in capsys.readouterr().out
    )


def test_runs_that_never_reach_a_threshold_count_as_the_slowest(capsys):
    curves = {"dqn": [[50, 0, 0, 0], [0, 0, 50, 60], [0, 0, 0, 49]], "ppo": [[50, 0, 0, 0], [0] * 4, [0] * 4]}
    for algo in curves:
        for seed, curve in enumerate(curves[algo]):
            write_run(f"runs/{algo}{seed}", algo=algo, seed=seed, curve=curve, steps=1000, seconds=8)
    keys = ("reached", "reached_of", "steps_to_threshold", "seconds_to_threshold")
    for word in ("threshold=50", "threshold={CartPole:50}"):
        rows = report(word)
        assert [[row[key] for key in keys] for row in rows.values()] == [[2, 3, 750, 6], [1, 3, np.inf, np.inf]]
    assert "not reached" in capsys.readouterr().out


def test_a_built_in_task_goes_by_its_short_name():
    write_run("runs/a", env="rlexp.tasks.trading:Trading-v0")
    write_run("runs/b", env="my_envs:Mine-v0")
    rows = report("threshold={Trading:1,Mine:2}")
    assert (rows["Trading-v0", "dqn"]["threshold"], rows["my_envs:Mine-v0", "dqn"]["threshold"]) == (1, 2)


def test_learning_from_a_data_set_is_drawn_against_updates():
    header = "time/total_timesteps,time/offline_updates,eval/mean_reward\n"
    (write_run("runs/offline", algo="bc", steps=0) / "progress.csv").write_text(f"{header}0,50,1\n0,100,5\n0,150,9\n")
    (write_run("runs/both") / "progress.csv").write_text(f"{header}0,20,2\n0,40,4\n500,40,6\n1000,40,8\n")
    row = report("threshold=5", "group_by=algo")[CARTPOLE, "bc"]
    assert (row["steps_to_threshold"], row["updates_to_threshold"]) == (None, 100)
    lines = {
        (axis, group): list(zip(*(plotted(f"curves_{axis}", group, column) for column in "xy"), strict=True))
        for axis in ("steps", "updates")
        for group in ("bc", "dqn")
    }
    assert lines == {
        ("steps", "bc"): [],
        ("steps", "dqn"): [(0, 4), (500, 6), (1000, 8)],
        ("updates", "bc"): [(50, 1), (100, 5), (150, 9)],
        ("updates", "dqn"): [(20, 2), (40, 4)],
    }


def test_smoothing_is_tensorboards_and_changes_only_the_curves():
    values = [0, 8, 0, 40]
    write_seeds("runs", [1, 3], curve=values)
    plain = report("threshold=40")
    assert (plotted("curves_steps", "dqn", "x"), plotted("curves_steps", "dqn")) == ([250, 500, 750, 1000], values)
    for word in ("smooth=0.5", "smooth=3"):
        assert report("threshold=40", word) == plain
        assert plotted("curves_steps", "dqn") == pytest.approx(pd.Series(values).ewm(span=3).mean().tolist())


def test_smoothing_delays_a_sparse_curve_no_more_than_a_dense_one():
    write_run("runs/a", curve=np.linspace(0, 1000, 21)[1:])
    write_run("runs/b", curve=np.linspace(0, 1000, 101)[1:], algo="ppo")
    report("smooth=0.8")
    assert plotted("curves_steps", "dqn")[-1] == pytest.approx(plotted("curves_steps", "ppo")[-1], abs=25)


def test_the_other_aggregates_and_the_profile_are_of_the_normalised_scores():
    for env, scores in {CARTPOLE: [0, 20, 100], ACROBOT: [50, 100, 300], "Third-v0": [10, 10, 10]}.items():
        write_seeds(f"runs/{env}", scores, env=env)
    rows = report("reference={CartPole:[0,100],Acrobot:[0,100],Third:[0,100]}")
    keys = ("mean", "median", "optimality_gap")
    assert [rows["pooled", "dqn"][key] for key in keys] == pytest.approx([2 / 3, 0.4, 5 / 9])
    assert [rows[ACROBOT, "dqn"][key] for key in keys] == pytest.approx([150, 100, 1 / 6])
    levels, fractions = (np.array(plotted("profile", "dqn", column)) for column in "xy")
    assert fractions[(levels > 0.5) & (levels < 1)] == pytest.approx(3 / 9) and (fractions[0], fractions[-1]) == (1, 0)


def test_another_metric_can_be_the_score_and_lower_can_be_better():
    write_seeds("runs/a", [1, 1], seconds=30, curve=[9, 5])
    write_seeds("runs/b", [2, 2], seconds=50, curve=[3, 7], algo="ppo")
    rows = report("metric=seconds.total", "better=lower")
    assert [(group, row["iqm"]) for (_, group), row in rows.items()] == [("dqn", 30), ("ppo", 50)]
    assert rows[CARTPOLE, "ppo"]["p_best_beats_it"] == 1
    rows = report("metric=eval/mean_reward", "better=lower", "threshold=5")
    assert [(row["iqm"], row["steps_to_threshold"]) for row in rows.values()] == [(5, 1000), (7, 500)]


def test_every_run_without_a_score_is_listed_and_its_group_owns_up(capsys):
    write_seeds("runs", [1, 2, 3])
    write_run("runs/diverged", None, seed=3, status="failed", error="The loss became NaN")
    write_run("runs/stopped", None, seed=4, status="interrupted")
    write_run("runs/killed", None, seed=5, status="running")
    write_run("runs/untested", None, seed=6)
    write_run("runs/hopeless", None, algo="ppo", status="failed", error="It broke")
    (write_run("runs/cut", seed=7) / "config.yaml").write_text("format: 1\nalgo: [")
    shutil.copytree("runs/seed-0", "runs/z-copy")
    jobs = [{"folder": "invalid", "status": "failed", "error": "No such key"}, {"folder": "late", "status": "waiting"}]
    Path("runs/sweep.json").write_text(json.dumps({"format": 1, "jobs": jobs}))
    (row,) = report().values()
    assert (row["iqm"], row["seeds"], row["left_out"]) == (2, 3, 4)
    printed, page = capsys.readouterr().out, Path("runs/report.html").read_text(encoding="utf-8")
    reasons = {
        "diverged": "failed: at step 1,000: The loss became NaN",
        "stopped": "unfinished: interrupted",
        "killed": "unfinished: still running, or killed",
        "untested": "no score: has no test/mean_reward",
        "cut": "damaged: config.yaml is not valid YAML",
        "z-copy": "duplicate: has the settings and seed of runs/seed-0",
        "invalid": "failed: before training: No such key",
        "late": "never started",
    }
    for name, reason in reasons.items():
        assert f"runs/{name}\n    {reason}" in printed and f"<td>runs/{name}</td>" in page
    for warning in ("Too few seeds for every group", "Some seeds of dqn have no score", "No run of ppo has a score"):
        assert warning in printed and warning in page


def test_unequal_lengths_and_devices_are_pointed_out(capsys):
    write_seeds("runs/a", FIVE)
    write_seeds("runs/b", FIVE, algo="ppo", steps=3000, untyped={"steps": 1000}, device="cuda:0")
    report()
    printed = capsys.readouterr().out
    assert "different lengths on CartPole-v1 (1,000 to 3,000 steps)" in printed and "devices (cpu, cuda)" in printed


def test_a_search_keeps_its_winner_apart_from_the_trial_that_was_picked(capsys):
    write_seeds("runs/trials/0003", [9, 9], typed={"algo.gamma": 0.5})
    write_seeds("runs/trials/0004", [None], typed={"algo.gamma": 0.6}, status="interrupted")
    write_seeds("runs/confirmation/trial-0003", [5] * 5, typed={"algo.gamma": 0.5})
    write_seeds("runs/confirmation/start", [4] * 5)
    Path("runs/search.json").write_text("{}")
    assert groups(report()) == ["dqn search=trial-3 gamma=0.5", "dqn search=winner-3 gamma=0.5", "dqn search=start"]
    printed = capsys.readouterr().out
    assert "1 pruned" in printed and printed.count("Warning") == 1 and "partly the luckiest" in printed


def test_real_runs_are_compared_and_an_imported_policy_is_set_aside(capsys):
    scored = [
        *small("ppo"),
        "engine=eager",
        "algo.batch_size=12",
        "steps=48",
        "eval.every_steps=24",
        "eval.episodes=1",
        "test.episodes=3",
    ]
    results = [train(*scored, f"seed={seed}", "eval.prefix=exam", f"out=runs/{seed}") for seed in range(2)]
    assert main(["export", "runs/0", "format=sb3", "out=model.zip"]) == 0
    assert main(["import", "model.zip", "env=CartPole", "out=runs/imported"]) == 0
    row = report("threshold=1")[CARTPOLE, "ppo"]
    assert row["iqm"] == pytest.approx(np.mean([result.test_return_mean for result in results]))
    assert (row["seeds"], row["left_out"], row["steps_to_threshold"]) == (2, 0, 24)
    assert "runs/imported\n    no score: an imported policy" in capsys.readouterr().out
    assert main(["report", "runs/imported"]) == 2
    assert "`rlexp eval` scores it" in capsys.readouterr().err


def test_without_a_final_test_the_last_evaluation_is_the_score():
    write_seeds("runs", [None, None], curve=[9, 4])
    row = report()[CARTPOLE, "dqn"]
    assert (row["metric"], row["iqm"]) == ("eval/mean_reward", 4)


@pytest.mark.parametrize(
    "save_again",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace(",", "\t").replace("1000\t", "1,000\t").encode(),
        lambda text: f"{text},,\n\n".replace(",", ", ").encode(),
        lambda text: f"My run\n\n{text}".replace(",", ";").replace(".", ",").replace("1000;", "1.000;").encode(),
    ],
)
def test_progress_that_a_spreadsheet_saved_again_gives_the_same_table(save_again):
    path = write_run("runs/a", curve=[1.5, 20.25, 7]) / "progress.csv"
    clean = report("threshold=20.2")
    path.write_bytes(save_again(path.read_text()))
    assert report("threshold=20.2") == clean and clean[CARTPOLE, "dqn"]["steps_to_threshold"] == 666


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("20.25", "2O.25", "'2O.25'"),
        ("1000,", "999.5,", "'999.5' as time/total_timesteps, not a whole number"),
        ("eval/mean_reward", "time/total_timesteps", "two columns named time/total_timesteps"),
        ("total_timesteps", "steps", "no time/total_timesteps column"),
    ],
)
def test_a_fault_in_progress_is_named(old, new, message):
    path = write_run("runs/a", curve=[1.5, 20.25, 7]) / "progress.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UnreadableError, match=message):
        read_progress(path, ["eval/mean_reward"])


def test_a_run_with_damaged_progress_is_scored_but_not_drawn(capsys):
    first, second, _ = write_seeds("runs", [10, 20, 60])
    (first / "progress.csv").unlink()
    (second / "progress.csv").write_text("".join((second / "progress.csv").read_text().splitlines(True)[:3]))
    row = report("threshold=1")[CARTPOLE, "dqn"]
    assert (row["iqm"], row["reached_of"]) == (30, 1)
    printed = capsys.readouterr().out
    assert "progress.csv cannot be read" in printed and "ends at step 200 and the run at 1,000" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Name a folder of runs"),
        ("nowhere", "nowhere does not exist"),
        ("empty", "There are no runs in empty"),
        ("runs treshold=1", "Did you mean threshold?"),
        ("runs group_by=algo.gama", "Did you mean algo.gamma?"),
        ("runs metric=eval/mean_rewrd", "Did you mean eval/mean_reward?"),
        ("runs curve=nothing", "No finished run has curve=nothing"),
        ("runs threshold=high", "threshold takes a number"),
        ("runs threshold={Cartpole:1}", "Did you mean CartPole-v1?"),
        ("runs reference={CartPole:[5,1]}", "a bad one and then a good one"),
        ("runs reference=absent.yaml", "absent.yaml"),
        ("runs smooth=1.5", "a weight from 0 to below 1"),
        ("runs labels=[A,B]", "labels takes a YAML file"),
        ("runs labels={dqm:DQN}", "Did you mean dqn?"),
        ("runs/a/config.yaml", "is a file, and no CSV of curves"),
        ("runs better=up", "higher or lower"),
        ("runs out=table.csv", "must be a folder or an .html file"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(words, message, capsys):
    write_run("runs/a")
    Path("empty").mkdir()
    assert main(["report", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().rglob("*.html"))


def test_a_report_replaces_its_own_files_but_never_the_users(capsys):
    write_run("runs/a", 1)
    report()
    write_run("runs/b", 3, seed=1)
    assert report()[CARTPOLE, "dqn"]["iqm"] == 2
    Path("runs/report.csv").write_text("my notes")
    assert main(["report", "runs"]) == 2
    assert "has been changed since" in capsys.readouterr().err
    assert main(["report", "runs", "out=paper/one.html"]) == 0
    assert (Path("runs/report.csv").read_text(), Path("paper/one.csv").exists()) == ("my notes", True)
    assert not list(Path().rglob("*.partial"))
