"""`rlexp runs`, `rlexp clean`, and a run's name, notes and tags."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.commands.clean import plan_cleaning
from rlexp.commands.runs import runs
from rlexp.run.folder import claimed
from tests.study.reporting import report
from tests.support import forks
from tests.support.running import QUIET, small, train

LONG = [*QUIET, *small("a2c"), "engine=eager", "steps=1e8", "log.every_steps=24", "checkpoint.every_steps=24"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    labels = ["name=First try: 50%, [bold]", "notes=a, b", "tags=paper,v 2"]
    return train(*small("a2c"), "engine=eager", "test.episodes=1", *labels, f"out={tmp_path_factory.mktemp('r') / 'r'}")


def copy(original, name, old="", new="", file="config.yaml"):
    shutil.copytree(original.folder, name)
    Path(name, file).write_text(Path(name, file).read_text().replace(old, new))
    return Path(name)


def statuses(folder):
    return {entry.folder.name: entry.status for entry in runs([folder]).entries}


def test_the_table_shows_labels_scores_and_what_differs_without_pytorch(original):
    copy(original, "study/a"), copy(original, "study/b", "gamma: 0.99", "gamma: 0.5")
    (copy(original, "study/c") / "config.yaml").write_text("format: 1\n[")
    script = "import sys; from rlexp.cli.main import main; main(['runs', 'study']); assert 'torch' not in sys.modules"
    lines = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    for text in (
        "finished",
        "200",
        f"{original.test_return_mean:.1f}",
        "First try: 50%, [bold]",
        "paper,v 2",
        "gamma=0.99",
        "a, b",
    ):
        assert text in lines[1]
    assert "gamma=0.5" in lines[2] and "damaged" in lines[3] and lines[4].endswith("2 finished, 1 damaged")
    assert [len(runs(["study"], *keys).entries) for keys in (["damaged"], [None, "v 2"], [None, ["paper", "x"]])] == [
        1,
        2,
        0,
    ]


def test_a_live_run_is_told_from_a_dead_one_and_neither_is_cleaned():
    process = forks.Process(*LONG, "out=study/run")
    process.until(lambda: Path("study/run").exists() and any(e.seconds_left for e in runs(["study"]).entries))
    process.until(lambda: list(Path("study/run").glob("checkpoints/*.safetensors")))
    assert statuses("study") == {"run": "running"} and not plan_cleaning(["study"]).going
    process.send(signal.SIGKILL), process.wait()
    assert statuses("study") == {"run": "dead"}
    assert plan_cleaning(["study"]).spared == {Path("study/run"): "not finished"}


def test_watching_follows_a_sweep_to_its_end():
    sweep = forks.Process("-m", *LONG, "seed=0,1", "out=study")
    sweep.until(lambda: Path("study").exists() and statuses("study") == {"seed-0": "running", "seed-1": "waiting"})
    watcher = forks.Process("runs", "study", "watch=true", "every=0.05")
    watcher.until(lambda: watcher.output.count("1 running, 1 waiting") > 1)
    sweep.send(signal.SIGINT), sweep.wait()
    assert watcher.wait() == 0 and watcher.output.endswith("1 interrupted, 1 unstarted\n")


def test_clean_asks_and_removes_only_finished_runs_checkpoints(original, monkeypatch, capsys):
    copy(original, "study/done"), copy(original, "study/stopped", '"finished"', '"interrupted"', "summary.json")
    (copy(original, "study/bare") / "final.safetensors").unlink()
    Path("study/done/checkpoints/mine.safetensors").write_text("kept")
    Path("study/link").symlink_to(copy(original, "elsewhere").absolute())

    def present():
        return {path for path in Path().rglob("*") if path.is_file()}

    before = present()
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert main(["clean", "study"]) == 1 and main(["clean", "study", "yes=true", "--dry-run"]) == 0
    assert present() == before and "from 1 finished run" in capsys.readouterr().out
    assert main(["clean", "study", "yes=true"]) == 0
    assert {path for path in before - present() if path.name != ".lock"} == {
        Path("study/done/checkpoints/step-0000000200.safetensors")
    }
    assert rlexp.evaluate("study/done", episodes=1, test=True).mean == original.test_return_mean
    assert main(["resume", "study/done", "steps=400"]) == 2 and "init_from" in capsys.readouterr().err


def test_a_run_that_is_taken_up_while_clean_waits_for_its_answer_is_spared(original):
    run = copy(original, "run")
    cleaning = plan_cleaning(["run"])
    with claimed(run):
        cleaning.carry_out()
    assert cleaning.spared == {run: "running"} and list(run.glob("checkpoints/*"))


def test_labels_can_change_on_a_finished_run_and_split_no_group(original, monkeypatch):
    monkeypatch.setattr("rlexp.study.report.static.save_figure", lambda figure, folder: None)
    copy(original, "runs/a"), copy(original, "runs/b", "seed: 0", "seed: 1")
    summary = json.loads(Path("runs/b/summary.json").read_text())
    assert main(["resume", "runs/b", "notes=it diverged?", "tags=late"]) == 0
    assert [(e.notes, e.tags) for e in runs(["runs"]).entries] == [
        ("a, b", ["paper", "v 2"]),
        ("it diverged?", ["late"]),
    ]
    assert json.loads(Path("runs/b/summary.json").read_text()) == summary
    assert [row["runs"] for row in report().values()] == [2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["runs", "nowhere"], "does not exist"),
        (["runs", "status=runing"], "Did you mean running"),
        (["runs", "watch=yes"], "true or false"),
        (["clean"], "Name a folder"),
        (["diff", "a"], "Name two runs"),
        (["resume", "a", "--dry-run"], "--dry-run is for"),
        (["algo=a2c", "env=CartPole", f"tags={'x' * 65}"], "1 to 64 characters"),
    ],
)
def test_mistakes_are_named(words, message, capsys):
    assert main(words) == 2 and message in capsys.readouterr().err


def test_a_cleaned_sweep_refuses_to_be_extended_and_stays_as_it_was(shop, capsys):
    assert main(["-m", *shop, "out=study"]) == 0 and main(["clean", "study", "yes=true"]) == 0
    record = Path("study/sweep.json").read_text()
    for words in (["resume", "study"], ["-m", *shop, "out=study", "resume=auto"]):
        assert main([*words, "steps=40"]) == 2 and "no checkpoint to extend" in capsys.readouterr().err
    assert Path("study/sweep.json").read_text() == record
