"""Full disks, damaged checkpoints, runs that meet in one folder, and numbers that go bad."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError, RunError
from rlexp.run.checkpoints import read_checkpoint
from tests.support.forks import Process
from tests.support.running import QUIET, rows, small, train, weights
from tests.support.stateful import WALK, Tally, Walk
from tests.support.stopping import (
    SignalAt,
    WaitAt,
    assert_same_run,
    callbacks,
    checkpoint_steps,
    contents,
    part,
    stop_at,
    summary,
    words,
)


def fill_the_disk(patch, after):
    """From the nth flush on, which is where a file system that delays its writes reports it."""
    fsync, flushes = os.fsync, iter(range(after))

    def fsync_or_fail(descriptor):
        if next(flushes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    patch.setattr(os, "fsync", fsync_or_fail)


def test_a_checkpoint_that_does_not_fit_leaves_the_last_good_one():
    overrides = words("sac", "checkpoint.every_steps=40", "checkpoint.keep=1")
    good = next((stop_at([50], *overrides) / "checkpoints").iterdir())
    before = good.read_bytes()
    process = Process("resume", "stopped", callbacks(part(SignalAt, steps=[150])), largest_file=len(before) + 500)
    assert process.wait() == 143
    assert "Could not save a checkpoint at step 80" in process.output
    assert "Interrupted at step 150, which could not be saved" in process.output
    assert contents("stopped/checkpoints") == {good: before}
    assert not list(Path("stopped").glob(".*.partial"))
    rlexp.resume("stopped", "callbacks=[]")
    train(*overrides, "out=unbroken")
    assert_same_run("unbroken", "stopped")


def test_a_disk_that_fills_and_stays_full_ends_with_the_remedy(monkeypatch, capsys):
    overrides = words("dqn", "checkpoint.every_steps=40")
    with monkeypatch.context() as patch:
        fill_the_disk(patch, after=24)
        assert main([*overrides, "out=run"]) == 1
    assert "No space left on device. Make room, then: rlexp resume run\n" in capsys.readouterr().err
    assert 0 < checkpoint_steps("run")[-1] < 200
    rlexp.resume("run")
    train(*overrides, "out=unbroken")
    assert_same_run("unbroken", "run")


def test_a_disk_that_is_full_from_the_start(monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(RunError, match="Make room, then start the run again"):
        fill_the_disk(patch, after=0)
        train(*small("dqn"), "logger=tensorboard", "out=run")
    assert "logger failed" not in capsys.readouterr().err
    assert train(*small("dqn"), "out=run").status == "finished"


def flip(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "a bit of an array": lambda data: flip(data, len(data) - 100),
    "a bit of a counter": lambda data: flip(data, data.index(b'\\"episodes\\": ') + 14),
    "a bit of the header's name": lambda data: flip(data, data.index(b"rlexp")),
}


def test_a_damaged_newest_checkpoint_is_set_aside_for_the_one_before(capsys):
    overrides = words("dqn", "checkpoint.every_steps=40")
    train(*overrides, "out=unbroken")
    stop_at([130], *overrides)
    for name, damage in DAMAGE.items():
        newest = shutil.copytree("stopped", Path(name)) / "checkpoints" / "step-0000000130.safetensors"
        newest.write_bytes(damage(newest.read_bytes()))
        rlexp.resume(name, "callbacks=[]")
        assert f"{newest} is damaged" in capsys.readouterr().err
        assert (Path(name) / "damaged" / newest.name).exists()
        assert_same_run("unbroken", name)

    for path in Path("stopped/checkpoints").iterdir():
        path.write_bytes(b"?")
    before = contents("stopped")
    with pytest.raises(RequestError, match="Every checkpoint"):
        rlexp.resume("stopped")
    assert contents("stopped") == before


def test_a_second_process_cannot_write_to_a_run(capsys):
    process = Process(*words("dqn"), callbacks(part(WaitAt, step=94)), "out=run")
    process.until(Path("waiting").exists)
    before = contents("run")
    assert main(["resume", "run"]) == main([*words("dqn"), "out=run", "resume=auto"]) == 2
    assert capsys.readouterr().err.count("Another process is writing to run") == 2
    assert contents("run") == before
    Path("waiting").unlink()
    assert process.wait() == 0


def test_identical_commands_at_once_get_a_folder_each_and_none_is_ever_overwritten(capsys):
    processes = [Process(*QUIET, *small("dqn")) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    folders = list(Path("outputs").iterdir())
    assert [summary(folder)["status"] for folder in folders] == ["finished"] * 4
    before = contents("outputs")
    assert main([*QUIET, *small("dqn"), f"out={folders[0]}"]) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert contents("outputs") == before


def test_of_commands_that_race_for_one_folder_one_wins():
    processes = [Process(*QUIET, *small("dqn"), f"seed={seed}", "out=run") for seed in range(3)]
    codes = [process.wait() for process in processes]
    assert sorted(codes) == [0, 2, 2]
    assert summary("run")["seed"] == codes.index(0)


@pytest.mark.parametrize("algo", ["sac", "ppo"])
@pytest.mark.parametrize(("fault", "word"), [("obs", "observation"), ("reward", "reward inf")])
@pytest.mark.parametrize("n_envs", [1, 2])
def test_a_bad_value_from_the_environment_is_named_with_its_step(algo, fault, word, n_envs, capsys):
    overrides = [*QUIET, *small(algo), WALK, f"env.kwargs.fault={fault}", f"env.n_envs={n_envs}"]
    assert main([*overrides, "checkpoint.every_steps=40", "out=run"]) == 1
    message = capsys.readouterr().err
    assert f"At step {50 * n_envs}," in message and word in message and "Traceback" not in message
    assert (summary("run")["status"], checkpoint_steps("run")[-1]) == ("failed", 40 * n_envs)


@pytest.mark.parametrize("algo", ["sac", "td3", "ppo", "dqn"])
def test_a_diverging_loss_is_named_and_never_saved(algo, capsys):
    env = [] if algo == "dqn" else [WALK]
    overrides = [*QUIET, *small(algo), *env, "algo.learning_rate=1e30", "checkpoint.every_steps=2", "log.every_steps=0"]
    assert main([*overrides, "out=run"]) == 1
    message = capsys.readouterr().err
    assert "loss" in message and "step" in message and "algo.learning_rate" in message
    assert not Path("run/final.safetensors").exists()
    for path in Path("run/checkpoints").iterdir():
        assert all(np.isfinite(array).all() for array in weights(path).values())
    assert summary("run")["error"] in message


def test_an_error_in_the_users_code_keeps_its_traceback_and_the_run_can_go_on():
    with pytest.raises(ZeroDivisionError):
        train(*small("sac"), WALK, "env.kwargs.fault=error", "checkpoint.every_steps=40", "steps=120", "out=run")
    assert summary("run")["error"] == "ZeroDivisionError: the simulator broke"
    assert "stateful.py" in Path("run/run.log").read_text()
    assert read_checkpoint(Path("run/checkpoints/step-0000000080.safetensors"))["progress"]["steps"] == 80
    assert rlexp.resume("run").error is None


def test_code_that_changes_the_current_folder_does_not_misplace_the_run(monkeypatch):
    elsewhere, init = Path("simulator").absolute(), Walk.__init__
    elsewhere.mkdir()
    monkeypatch.setattr(Walk, "__init__", lambda self: os.chdir(elsewhere) or init(self))
    train(*words("sac"), WALK, "out=run")
    assert rlexp.resume("run", "steps=220").steps == rows("run")[-1]["time/total_timesteps"] == 220
    assert not list(elsewhere.iterdir())


def test_state_that_cannot_be_saved_is_named_and_the_policy_is_kept(monkeypatch):
    monkeypatch.setattr(Tally, "state_dict", lambda self: {"seen": set(self.by_length) or None})
    with pytest.raises(RunError, match=r"callbacks/Tally.0/seen cannot be saved: it is a set"):
        train(*small("dqn"), callbacks(part(Tally)), "out=run")
    assert weights("run")
