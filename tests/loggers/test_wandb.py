"""The real wandb client, offline, with each run read back from its file."""

import base64
import hashlib
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

import rlexp
from rlexp.cli.main import main
from rlexp.commands.jobs import wandb_group
from rlexp.loggers import wandb as output
from tests.support import wandb_server
from tests.support.running import QUIET, rows, small, train
from tests.support.stateful import WALK
from tests.support.stopping import LOGGED

_BLOCK = 32768


@pytest.fixture(autouse=True)
def _a_fresh_client():
    """The client reads the environment once, and keeps a service running."""
    yield
    wandb.teardown()


class OfflineRun:
    """One attempt's file. wandb has no public reader, so this follows the file's LevelDB log format."""

    def __init__(self, path):
        data, position, pending, records = path.read_bytes(), 7, b"", []
        while position + 7 <= len(data):
            if (left := _BLOCK - position % _BLOCK) < 7:
                position += left
                continue
            _, size, kind = struct.unpack_from("<IHB", data, position)
            pending, position = pending + data[position + 7 : position + 7 + size], position + 7 + size
            if kind in (1, 4):  # a whole record, or the last piece of one
                records, pending = [*records, Record.FromString(pending)], b""
        of = lambda kind: [getattr(record, kind) for record in records if record.HasField(kind)]  # noqa: E731
        self.folder, self.run, self.exit_code = path.parent, of("run")[0], of("exit")[0].exit_code
        self.config = _items(self.run.config.update)
        self.rows = [_items(history.item) for history in of("history")]
        self.summary = _items(item for summary in of("summary") for item in summary.update)
        self.artifacts = of("artifact")
        self.axes = {metric.glob_name: metric.step_metric for metric in of("metric") if metric.glob_name}


def _items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def attempts(folder):
    return sorted(
        map(OfflineRun, Path(folder).glob("wandb/offline-run-*/*.wandb")),
        key=lambda a: a.run.start_time.ToNanoseconds(),
    )


def metrics(attempt):
    return [{key: value for key, value in row.items() if "/" in key} for row in attempt.rows]


def holds(artifact, path):
    digest = base64.b64encode(hashlib.md5(path.read_bytes()).digest()).decode()
    return [(entry.path, entry.digest) for entry in artifact.manifest.contents] == [(path.name, digest)]


def test_a_run_has_its_config_rows_summary_videos_and_best_policy():
    pytest.importorskip("imageio_ffmpeg")
    keys = ["logger=wandb", "logger.wandb.project=mine", "logger.wandb.tags=[a,7]", "eval.video=true", "seed=4"]
    keys += ["notes=a, b", "tags=paper"]
    result = train(*small("sac"), WALK, *LOGGED, *keys, "out=my rün")
    (attempt,) = attempts(result.folder)
    assert (attempt.run.project, list(attempt.run.tags), attempt.exit_code) == ("mine", ["paper", "a", "7"], 0)
    assert attempt.run.notes == "a, b"
    assert attempt.run.display_name == f"{attempt.run.run_group}-seed4"
    assert (attempt.config["seed"], attempt.config["algo"]["net_arch"]) == (4, [16, 16])
    assert attempt.axes == {"*": "global_step"}
    assert [row for row in metrics(attempt) if "time/total_timesteps" in row] == rows(result.folder)
    assert (attempt.summary["status"], attempt.summary["test_return_mean"]) == ("finished", result.test_return_mean)
    videos = {row["global_step"]: row["eval/video.path"] for row in attempt.rows if "eval/video.path" in row}
    assert list(videos) == [60, 120, 180]
    sent, recorded = attempt.folder / "files" / videos[60], result.folder / "videos" / "eval-0000000060.mp4"
    assert sent.read_bytes() == recorded.read_bytes()
    assert {artifact.name for artifact in attempt.artifacts} == {f"policy-{attempt.run.run_id}"}
    for artifact in attempt.artifacts:
        assert (artifact.type, "best" in artifact.aliases) == ("model", True)
        assert holds(artifact, result.folder / "best.safetensors")


def test_only_runs_that_differ_in_their_seed_share_a_group_and_none_share_an_id(monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "taken-once")
    changes = ["seed=0", "seed=1", "algo.gamma=0.5", "logger.wandb.group=mine"]
    runs = [attempts(train(*small("q_table"), "logger=wandb", change).folder)[0].run for change in changes]
    first, other_seed, other_gamma, named = (run.run_group for run in runs)
    assert first == other_seed != other_gamma
    assert (first.startswith("q_table-Taxi-v4-"), named) == (True, "mine")
    assert runs[0].run_id == "taken-once" and len({run.run_id for run in runs}) == 4


def test_episodes_can_be_the_x_axis_and_with_no_evaluation_the_final_policy_is_kept():
    folder = train(*small("q_table"), "logger=wandb", "log.x_axis=episodes").folder
    (attempt,) = attempts(folder)
    assert [row["global_step"] for row in attempt.rows] == [row["time/episodes"] for row in rows(folder)]
    assert holds(attempt.artifacts[0], folder / "final.safetensors")


def test_a_sweep_has_a_run_for_each_job_and_a_resume_continues_one(monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "chosen")
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/faulty.yaml").write_text(
        "# @package _global_\nenv:\n  kwargs:\n    fault: ${oc.decode:${oc.env:FAULT_${seed},null}}\n"
    )
    monkeypatch.setenv("FAULT_1", "error")
    common = [*QUIET, *small("sac"), WALK, "experiment=faulty", "logger=wandb", "checkpoint.every_steps=130"]
    assert main(["-m", *common, "seed=0,1,2", "out=sweep"]) == 1
    jobs = [attempts(f"sweep/seed-{seed}")[0] for seed in range(3)]
    assert [(job.config["seed"], job.exit_code) for job in jobs] == [(0, 0), (1, 1), (2, 0)]
    assert len({job.run.run_id for job in jobs}) == 3
    assert jobs[0].run.run_group == jobs[2].run.run_group
    assert [job.config["env"]["kwargs"]["fault"] for job in jobs] == [None, "error", None]
    assert [job.summary["status"] for job in jobs] == ["finished", "failed", "finished"]

    Path("sweep/seed-0/checkpoints/step-0000000200.safetensors").unlink()
    rlexp.resume("sweep/seed-0", "steps=220")
    first, second = attempts("sweep/seed-0")
    assert (second.run.run_id, second.run.run_group, second.config["steps"]) == (
        first.run.run_id,
        first.run.run_group,
        220,
    )
    assert metrics(second) == [row for row in rows("sweep/seed-0") if row["time/total_timesteps"] > 130]


def test_a_resume_continues_a_run_whose_id_the_client_chose(monkeypatch):
    import wandb

    init = wandb.init
    with monkeypatch.context() as agent:  # under which the client ignores the id that it is given
        agent.setattr(wandb, "init", lambda **given: init(**given | {"id": "theirs"}))
        folder = train(*small("q_table"), "logger=wandb", "steps=100").folder
    rlexp.resume(folder, "steps=120")
    assert [attempt.run.run_id for attempt in attempts(folder)] == ["theirs", "theirs"]


def test_what_the_environment_says_of_a_run_is_used_and_outlasts_that_shell(monkeypatch):
    given = {"PROJECT": "theirs", "ENTITY": "team", "RUN_GROUP": "trials", "NAME": "first try", "TAGS": "b,c"}
    with monkeypatch.context() as shell:
        for name, value in given.items():
            shell.setenv(f"WANDB_{name}", value)
        train(*small("q_table"), "logger=wandb", "logger.wandb.tags=[a,b]", "out=run")
    wandb.teardown()
    monkeypatch.setenv("WANDB_PROJECT", "another")
    rlexp.resume("run", "steps=220")
    seen = [(a.run.project, a.run.entity, a.run.run_group, a.run.display_name, [*a.run.tags]) for a in attempts("run")]
    assert seen == [("theirs", "team", "trials", "first try", ["a", "b", "c"])] * 2


def test_a_sweep_leaves_its_runs_in_the_group_that_the_environment_names(monkeypatch):
    config = {"algo": {"name": "sac"}, "env": {"id": "Pendulum-v1"}, "logger": {"wandb": {"group": None}}}
    assert wandb_group(config, "tau-0.1") == ["logger.wandb.group='sac-Pendulum-v1-tau-0.1'"]
    monkeypatch.setenv("WANDB_RUN_GROUP", "trials")
    assert wandb_group(config, "tau-0.1") == []


@pytest.mark.parametrize("is_moved", [False, True])
def test_wandb_sync_uploads_the_policy_from_the_runs_folder_alone(is_moved, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "home"))  # where wandb stages files
    folder = train(*small("q_table"), "logger=wandb", "out=run").folder.absolute()
    policy = (folder / "final.safetensors").read_bytes()
    (folder / "final.safetensors").write_bytes(b"a later attempt's")
    assert not [path for path in Path("home").rglob("*") if path.is_file()]
    wandb.teardown()  # or the command would use this process's service, which is in another folder
    if is_moved:
        monkeypatch.chdir(folder := folder.rename(tmp_path / "elsewhere"))
    with wandb_server.serving() as server:
        online = os.environ | {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "online"}
        subprocess.run([sys.executable, "-m", "wandb", "sync", *folder.glob("wandb/offline-*")], env=online, check=True)
    assert server.files["/artifact/final.safetensors"] == policy
    assert [name for name, _ in server.requests].count("CommitArtifact") == 1


def test_disabled_it_keeps_no_copy_of_the_policy(monkeypatch, capsys):
    monkeypatch.setattr(output.shutil, "copy", lambda *paths: pytest.fail(f"it copied {paths}"))
    train(*small("q_table"), "env=TaxiMasked", "logger=wandb", "logger.wandb.mode=disabled")
    assert "Warning" not in capsys.readouterr().err


@pytest.fixture
def a_port_that_refuses(monkeypatch):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{held.getsockname()[1]}")
        monkeypatch.delenv("WANDB_MODE")
        yield


@pytest.mark.parametrize("mode", ["auto", "online"])
def test_with_no_login_it_never_prompts_and_says_how_to_sync(mode, a_port_that_refuses, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    train(*small("dqn"), "logger=wandb", f"logger.wandb.mode={mode}", "log.verbose=1", "out=my run")
    out, err = capsys.readouterr()
    assert err == "Warning: wandb has no login on this machine, so it logs offline.\n"
    assert f"(cd '{Path.cwd()}/my run' && wandb sync wandb/offline-run-*)" in out
    assert len(attempts("my run")[0].rows) == 100


def test_with_a_login_and_no_server_it_logs_offline(a_port_that_refuses, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr(output, "_INIT_SECONDS", 1.0)
    train(*small("dqn"), "logger=wandb", "out=run")
    assert "wandb could not start online" in capsys.readouterr().err
    assert len(attempts("run")[0].rows) == 100


def test_a_runs_name_is_its_name_in_wandb():
    train(*small("q_table"), "logger=wandb", "name=My run, 2", "out=run")
    assert [attempt.run.display_name for attempt in attempts("run")] == ["My run, 2"]
