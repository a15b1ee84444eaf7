"""Which code made a run: its record, the warnings when it differs, and `rlexp diff`."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

from rlexp.cli.main import main
from tests.support import forks
from tests.support.running import ROOT


def pay_tenfold():
    Path("shop.py").write_text(Path("shop.py").read_text().replace("PAY = 1", "PAY = 10"))


def modules(run):
    return json.loads(Path(run, "code.json").read_text())["modules"]


def test_a_run_copies_the_modules_that_it_imported_and_nothing_else(shop):
    Path("unused.py").write_text("TOKEN = 'secret'")
    Path(".env").write_text("TOKEN=secret")
    Path("late.py").write_text("# imported by a step")
    Path("big.py").write_text("#" * 5000)
    source = (
        Path("shop.py")
        .read_text()
        .replace("def step(self, action):", "def step(self, action):\n        import late, big")
    )
    Path("shop.py").write_text(source)
    forks.run(
        *shop,
        "out=run",
        "log.code_megabytes=0.002",
        "env.n_envs=2",
        "env.vector=async",
        "test.episodes=0",
        "eval.every_steps=0",
    )
    assert sorted(path.name for path in Path("run/code").rglob("*")) == ["late.py", "shop.py"]
    assert Path("run/code/shop.py").read_text() == source
    found = modules("run")
    assert set(found) == {"shop.py", "late.py", "big.py"} and found["big.py"][0]["copy"] is None
    assert found["shop.py"][0]["sha256"] == hashlib.sha256(source.encode()).hexdigest()


def test_the_tree_is_dirty_if_a_module_is_edited_or_not_in_git(shop):
    def dirty(out):
        forks.run(*shop, f"out={out}")
        return json.loads(Path(out, "summary.json").read_text())["git_dirty"]

    def commit(*paths):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        for words in (["init", "-q"], ["add", *paths], [*who, "commit", "-qm", "x"]):
            subprocess.run(["git", *words], check=True)

    Path("notes.txt").write_text("x")
    commit("notes.txt")
    assert dirty("untracked") is True
    commit("shop.py")
    assert dirty("clean") is False
    pay_tenfold()
    assert dirty("edited") is True


def test_a_sweep_a_report_and_a_diff_name_the_file_that_changed(shop, capsys):
    assert "shop.py" not in forks.run("-m", *shop, "seed=0", "out=study")
    pay_tenfold()
    assert "shop.py is not the same in all runs" in forks.run("-m", *shop, "seed=0,1", "out=study", "resume=auto")
    assert main(["report", "study"]) == 0
    assert "shop.py is not the same in all runs" in capsys.readouterr().out
    assert "rlexp diff study/seed-0 study/seed-1" in Path("study/report.html").read_text()
    assert main(["diff", "study/seed-0", "study/seed-1"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"seed 0 → 1", "-PAY = 1", "+PAY = 10", "Versions: the same"} <= set(lines)


def test_a_resume_and_an_evaluation_warn_and_both_versions_are_kept(shop, capsys):
    forks.run(*shop, "out=run")
    assert "Warning" not in forks.run("resume", "run", "steps=30")
    pay_tenfold()
    assert "shop.py changed after this run was trained" in forks.run("eval", "run", "episodes=1")
    assert "shop.py changed since this run first imported it" in forks.run("resume", "run", "steps=40")
    first, second = modules("run")["shop.py"]
    assert (first["step"], second["step"]) == (0, 30)
    assert (
        "PAY = 1\n" in Path("run", first["copy"]).read_text() and "PAY = 10" in Path("run", second["copy"]).read_text()
    )
    assert main(["report", "run"]) == 0 and "shop.py changed part of the way through run" in capsys.readouterr().out


def test_a_released_run_has_no_record_and_still_opens(shop, capsys):
    old = next(path.parent for path in sorted((ROOT / "tests/formats/fixtures").rglob("summary.json")))
    shutil.copytree(old, "old")
    forks.run(*shop, "out=new")
    assert main(["diff", "old", "new"]) == 0 and "old has no record of its code" in capsys.readouterr().out
    assert main(["runs", "old"]) == 0 and "damaged" not in capsys.readouterr().out


def test_a_record_cannot_make_diff_show_a_file_from_elsewhere(shop, capsys):
    forks.run(*shop, "out=a")
    shutil.copytree("a", "b")
    Path("secret.txt").write_text("hunter2")
    record = json.loads(Path("b/code.json").read_text())
    record["modules"]["shop.py"][0] |= {"sha256": "0" * 64, "copy": "../secret.txt"}
    Path("b/code.json").write_text(json.dumps(record))
    assert main(["diff", "a", "b"]) == 0
    assert "b has no copy of it" in (output := capsys.readouterr().out) and "hunter2" not in output
