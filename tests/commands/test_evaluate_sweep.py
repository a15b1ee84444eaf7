"""Each policy of a sweep on each variant of its environment, and the report on that."""

import json
import shutil
from pathlib import Path

import pytest

import rlexp
from rlexp.cli.main import main
from tests.study.reporting import report
from tests.support import forks

VARIANTS = ["env.kwargs.demand=2,6", "episodes=2", "out=tests"]


def records():
    return {path.parent: json.loads(path.read_text()) for path in Path("tests").rglob("evaluation.json")}


def test_results_name_their_policy_environment_and_seeds_and_variants_are_tasks(shop, capsys):
    assert main(["-m", *shop, "env.kwargs.demand=2,3", "seed=0,1", "jobs=2", "out=study"]) == 0
    assert main(["eval", "study", "-m", *VARIANTS, "seed=7,8", "jobs=2"]) == 0
    found = records()
    record = found[Path("tests/env.kwargs.demand-3_seed-1/demand-6")]
    about = record["about"]
    assert len(found) == 8 and record["returns"] == [30] * 4
    assert about["policy"] == str(Path("study/env.kwargs.demand-3_seed-1/final.safetensors").absolute())
    assert (about["training_seed"], about["seeds"], about["env"]["kwargs"]) == (1, [7, 8], {"demand": 6})

    shutil.rmtree("study")
    capsys.readouterr()
    rows = {key: (row["iqm"], row["runs"]) for key, row in report(folder="tests").items() if "pooled" not in key[0]}
    tasks, groups = (
        {"shop:Shop-v0 demand=2": 10, "shop:Shop-v0 demand=6": 30},
        ("a2c env.kwargs.demand=2", "a2c env.kwargs.demand=3"),
    )
    assert rows == {(task, group): (score, 2) for task, score in tasks.items() for group in groups}
    assert "no curve" not in capsys.readouterr().out


def test_the_same_command_goes_on_and_another_changes_nothing(shop, capsys):
    forks.run(*shop, "out=run")
    assert main(["eval", "run", "-m", "env.kwargs.demand=2", *VARIANTS[1:]]) == 0
    written = (first := Path("tests/run/demand-2/evaluation.json")).stat().st_mtime_ns
    assert main(["eval", "run", *VARIANTS]) == 0 and len(records()) == 2
    assert main(["eval", "run", *VARIANTS, "episodes=3"]) == 2 and "differs in overrides" in capsys.readouterr().err
    Path("shop.py").write_text(Path("shop.py").read_text() + "# edited")
    assert main(["eval", "run", *VARIANTS]) == 2 and "differs in shop.py" in capsys.readouterr().err
    assert first.stat().st_mtime_ns == written


def test_failures_and_unfinished_runs_stop_nothing_and_the_report_owns_up_to_them(shop, capsys):
    assert main(["-m", *shop, "seed=0,1", "out=study"]) == 0
    summary = Path("study/seed-1/summary.json")
    summary.write_text(summary.read_text().replace('"finished"', '"interrupted"'))
    assert main(["eval", "study", "env.kwargs.demand=0,2", *VARIANTS[1:]]) == 1
    errors = capsys.readouterr().err
    assert "ZeroDivisionError" in errors and "seed-1 is interrupted" in errors
    ((_, row),) = report(folder="tests").items()
    assert (row["iqm"], row["runs"], row["left_out"]) == (10, 1, 1)


def test_from_python_the_best_and_the_final_policy_are_two_methods(shop):
    study = rlexp.sweep(*shop, seed=[0], out="study")
    done = rlexp.evaluate_sweep(study, env__kwargs__demand=[4], policy=["best", "final"], episodes=1, out="tests")
    assert done.table[["policy", "env.kwargs.demand", "mean_reward"]].values.tolist() == [
        ["best", 4, 20],
        ["final", 4, 20],
    ]
    assert {Path(record["about"]["policy"]).stem for record in records().values()} == {"best", "final"}
    assert set(rlexp.report(done).table["group"]) == {"a2c policy=final", "a2c policy=best"}
    with pytest.raises(rlexp.RequestError, match="evaluate_sweep"):
        rlexp.evaluate(study)


def test_a_mistake_is_refused_before_anything_is_written(shop, capsys):
    forks.run(*shop, "out=run")
    for word, message in {
        "env.kwargs.demnad=1,2": "demnad",
        "episdes=3": "Did you mean episodes",
        "seed=1,-1": "seed must be a whole number",
        "policy=last": "final or best",
        "render=true": "no render",
        "out=run": "a folder of their own",
        "env.kwargs.demand=range(20000)": "which is the limit",
    }.items():
        assert main(["eval", "run", *VARIANTS, word]) == 2 and message in capsys.readouterr().err
    assert not Path("tests").exists()
