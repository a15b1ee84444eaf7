"""Which runs share a task, and what tasks and groups are called."""

from pathlib import Path

import pytest

from rlexp.cli.main import main
from rlexp.commands.report import report as compare
from tests.study.reporting import report
from tests.study.synthetic import write_run

SHOP = "shop:Inventory-v0"
pytestmark = pytest.mark.usefixtures("no_figure_files")


def write_demands(**options):
    for demand in (2, 6):
        for algo, skill in (("dqn", 1), ("ppo", 2)):
            typed = {"env.kwargs.demand": demand, "env.kwargs.shelves": 3}
            write_run(f"runs/{algo}{demand}", demand * skill, algo=algo, env=SHOP, typed=typed, **options)


def test_variants_of_an_environment_are_tasks_and_not_methods():
    write_demands()
    rows = report("threshold={Inventory:1,Inventory\\ demand\\=6:7}")
    assert {key: (row["iqm"], row["threshold"]) for key, row in rows.items()} == {
        ("pooled", "ppo"): (1, None),
        ("pooled", "dqn"): (pytest.approx(0.45 / 0.95), None),
        (f"{SHOP} demand=2", "ppo"): (4, 1),
        (f"{SHOP} demand=2", "dqn"): (2, 1),
        (f"{SHOP} demand=6", "ppo"): (12, 7),
        (f"{SHOP} demand=6", "dqn"): (6, 7),
    }
    as_methods = report("group_by=[algo,env.kwargs.demand]")
    assert {env for env, _ in as_methods} == {SHOP} and (SHOP, "ppo env.kwargs.demand=6") in as_methods


def test_a_variant_from_the_users_own_file_has_that_files_name():
    write_run("runs/plain", env=SHOP)
    write_run("runs/rush", env=SHOP, env_file="Rush", untyped={"env.kwargs.demand": 6})
    write_run("runs/same", env=SHOP, seed=1, typed={"env.kwargs.demand": 6})
    write_run("runs/short", env=SHOP, typed={"env.max_episode_steps": 9})
    seeds = {env: row["seeds"] for (env, _), row in report().items()}
    assert seeds == {"pooled": 1, SHOP: 1, "Rush": 2, f"{SHOP} max_episode_steps=9": 1}


def test_the_task_is_where_a_run_is_scored_and_where_it_trained_is_its_method():
    write_run("runs/a", typed={"env.kwargs.g": 5})
    write_run("runs/b", typed={"env.kwargs.g": 2, "eval.env.kwargs.g": 5})
    write_run("runs/c", typed={"env.kwargs.g": 5, "env.wrappers": ["my.Shaping"], "eval.env.wrappers": []})
    assert set(report()) == {
        ("CartPole-v1", f"dqn{words}") for words in ("", " env.kwargs.g=2", " env.wrappers=[my.Shaping]")
    }


@pytest.mark.parametrize(
    "labels",
    [
        '{ppo:PPO (ours, v2), dqn: "DQN: γ", Inventory demand=2:Quiet, demand=6:Busy}',
        r"{ppo:PPO\ \(ours\,\ v2\),dqn:'DQN: γ',Inventory\ demand\=2:Quiet,demand\=6:Busy}",
        "names.yaml",
    ],
)
def test_labels_rename_groups_and_tasks(labels):
    write_demands()
    names = 'ppo: PPO (ours, v2)\ndqn: "DQN: γ"\nInventory demand=2: Quiet\ndemand=6: Busy\nsac: Not here\n'
    Path("names.yaml").write_text(names, encoding="utf-8")
    rows = report(f"labels={labels}", "threshold={Busy:3}")
    assert set(rows) == {(env, group) for env in ("pooled", "Quiet", "Busy") for group in ("PPO (ours, v2)", "DQN: γ")}
    assert rows["Busy", "DQN: γ"]["threshold"] == 3


def test_a_label_may_name_a_part_of_a_name_but_never_joins_groups(capsys):
    for gamma in (0.5, 0.9, 0.95):
        write_run(f"runs/{gamma}", gamma, typed={"algo.gamma": gamma})
    rows = report("labels={dqn:DQN, dqn gamma=0.9:Ours, CartPole:Pole}")
    assert list(rows) == [("Pole", "DQN gamma=0.95"), ("Pole", "Ours"), ("Pole", "DQN gamma=0.5")]
    assert main(["report", "runs", "labels={gamma=0.5:X, gamma=0.9:X}"]) == 2
    assert "gives two groups the name dqn X" in capsys.readouterr().err


def test_colours_follow_the_labels_or_the_names_and_never_the_ranking():
    def colours(**keys):
        return {group.label: group.colour for group in compare(["runs"], keys, []).comparison.groups}

    write_run("runs/a", 1)
    write_run("runs/b", 2, algo="ppo")
    assert colours() == colours(better="lower") == {"dqn": 0, "ppo": 1}
    Path("names.yaml").write_text("ppo: P\nsac: S\ndqn: D\n")
    assert colours(labels="names.yaml") == {"P": 0, "D": 2}
