"""Files that earlier releases wrote still load, act and resume. `make_fixtures.py` made them."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.core.archive import write_archive
from rlexp.run.checkpoints import read_checkpoint
from rlexp.run.code import CodeRecord, copy_of
from tests.formats.make_fixtures import LATER_RUNS, RUNS
from tests.study.reporting import report
from tests.support.running import rows, same_weights
from tests.support.stopping import checkpoint_steps, contents, summary

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=sorted(path.name for path in FIXTURES.iterdir()), autouse=True)
def originals(request):
    shutil.copytree(FIXTURES / request.param, ".", dirs_exist_ok=True)
    shutil.copytree(FIXTURES.with_name("later_fixtures") / request.param, ".", dirs_exist_ok=True)
    return FIXTURES / request.param


def test_policies_act_as_they_did():
    for path, decisions in json.loads(Path("actions.json").read_text()).items():
        policy = rlexp.load_policy(path)
        for observation, action in decisions:
            assert policy(observation) == pytest.approx(action, abs=1e-5), path
        assert main(["eval", path, "episodes=1"]) == 0


@pytest.mark.parametrize("name", LATER_RUNS)
def test_a_run_with_tensors_masks_or_a_memory_plays_and_goes_on(name):
    before = summary(name)
    assert main(["eval", name, "episodes=1"]) == 0
    assert rlexp.resume(name, "steps=80").updates > before["updates"]


@pytest.mark.parametrize("name", RUNS | LATER_RUNS)
def test_all_that_a_checkpoint_holds_is_loaded_and_saved_again_under_its_name(name):
    (path,) = Path(name).glob("checkpoints/*")
    before = dict(leaves(read_checkpoint(path)))
    rlexp.resume(name, "test.episodes=2")
    after = dict(leaves(read_checkpoint(path)))
    assert (after["/config/test/episodes"], before["/config/test/episodes"]) == (2, 1)
    assert [key for key in before if key not in after] == []
    compared = [key for key in before if not key.startswith(("/clock", "/config", "/policy/about"))]
    assert [key for key in compared if not np.array_equal(before[key], after[key])] == []


def leaves(node, path=""):
    if isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(item, f"{path}/{key}")
    else:
        yield path, node


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_its_weights_counters_and_rows(name, originals):
    before = summary(name)
    assert rlexp.resume(name) == before | {"folder": Path(name)}
    assert same_weights(next(Path(name).glob("checkpoints/*")), name)
    Path(name, "final.safetensors").unlink()
    assert rlexp.resume(name, "test.episodes=2").updates == before["updates"]
    assert same_weights(name, originals / name)
    after = rlexp.resume(name, "steps=80" if before["steps"] else "algo.n_epochs=4")
    assert (after.status, after.steps) == ("finished", before["steps"] and 80) and after.updates > before["updates"]
    kept = rows(originals / name)[:-1]  # the last has the final test
    assert kept and rows(name)[: len(kept)] == kept
    assert not same_weights(name, originals / name)


def test_a_saved_config_starts_a_new_run_and_a_policy_can_be_trained_on():
    result = rlexp.train("sac/config.yaml", "init_from=sac", "steps=0")
    assert same_weights(result.folder, "sac")


def test_a_sweep_skips_what_finished_and_starts_what_did_not():
    done, waiting = (Path("sweep", job["folder"]) for job in json.loads(Path("sweep/sweep.json").read_text())["jobs"])
    before = contents(done / "checkpoints")
    assert main(["resume", "sweep"]) == 0
    assert (contents(done / "checkpoints"), summary(waiting)["status"]) == (before, "finished")
    assert rlexp.resume(done, "steps=80").steps == 80


def test_a_search_goes_on_even_where_a_later_release_has_more_keys():
    before = json.loads(Path("search/search.json").read_text())
    del before["start"]["log"]["window"]
    Path("search/search.json").write_text(json.dumps(before))
    assert main(["resume", "search"]) == 0
    after = json.loads(Path("search/search.json").read_text())
    assert (after["space"], after["trials"]["complete"]) == (before["space"], 1)
    assert "vector: sync" in Path("search/best.yaml").read_text()  # as its earlier trials, and not the twin


def test_a_report_reads_them(monkeypatch):
    monkeypatch.setattr("rlexp.study.report.static.save_figure", lambda figure, folder: None)
    scores = {row["environment"]: row["iqm"] for row in report("sac", "rainbow", folder="sweep").values()}
    assert scores["Pendulum-v1"] == summary("sac")["test_return_mean"] and len(scores) == 2


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("sac/config.yaml", "resume sac"),
        ("sac/summary.json", "resume sac"),
        ("sweep/sweep.json", "resume sweep"),
        ("search/search.json", "resume search"),
        ("sac/checkpoints/step-0000000046.safetensors", "resume sac steps=80"),
        ("td3.safetensors", "eval td3.safetensors"),
    ],
)
def test_a_newer_format_asks_for_an_upgrade_and_is_left_alone(file, command, capsys):
    path = Path(file)
    if path.suffix == ".safetensors":
        kind = "checkpoint" if "checkpoints" in file else "policy"
        write_archive(path, kind, 999, read_checkpoint(path) if kind == "checkpoint" else {})
    else:
        path.write_text(path.read_text().replace('"format": ', '"format": 99').replace("format: ", "format: 99"))
    before = path.read_bytes()
    assert main(command.split()) == 2
    assert "Upgrade rlexp" in capsys.readouterr().err
    assert (path.read_bytes(), checkpoint_steps("sac")) == (before, [46])


def test_a_record_of_code_and_an_evaluation_are_read(originals, monkeypatch):
    monkeypatch.setattr("rlexp.study.report.static.save_figure", lambda figure, folder: None)
    shutil.copytree(FIXTURES.with_name("study_fixtures") / originals.name, "study")
    (version,) = CodeRecord.read(Path("study/run")).modules["doubled.py"]
    assert hashlib.sha256(copy_of(Path("study/run"), version).read_bytes()).hexdigest() == version.sha256
    assert [row["iqm"] for row in report(folder="study/evaluated").values()] == [6]
