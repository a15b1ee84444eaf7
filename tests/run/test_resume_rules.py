"""What a resume honours, what it refuses, and what it says when it cannot be exact."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import Interrupted, RequestError
from tests.support.running import rows, same_weights, small, train
from tests.support.stateful import ROBOT, Robot, Tally
from tests.support.stopping import (
    LOGGED,
    assert_same_run,
    callbacks,
    cells,
    checkpoint_steps,
    contents,
    part,
    stop_at,
    summary,
)


def column(folder, name):
    return {int(row["time/total_timesteps"]): row[name] for row in rows(folder) if name in row}


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_schedules_and_settings_go_on_through_two_stops():
    overrides = [*small("dqn"), "env.n_envs=4", "steps=2000", "algo.learning_rate=lin_1e-3"]
    overrides += ["algo.exploration_fraction=0.9", "log.every_steps=100"]
    train(*overrides, "out=unbroken")
    config = (stop_at([1000, 1500], *overrides) / "config.yaml").read_text()
    with pytest.raises(Interrupted):
        rlexp.resume("stopped")
    assert rlexp.resume("stopped").steps == 2000
    assert_same_run("unbroken", "stopped")
    assert column("stopped", "train/learning_rate")[1600] == pytest.approx(2e-4)
    assert column("stopped", "rollout/exploration_rate")[1100] == pytest.approx(1 - 0.95 * 1100 / 1800)
    assert Path("stopped/config.yaml").read_text() == config


@pytest.mark.parametrize("algo", ["sac", "ppo"])
@pytest.mark.one_in(2)
def test_an_extended_run_is_one_that_was_long_from_the_start(algo):
    overrides = [*small(algo), *LOGGED, "algo.learning_rate={type:linear,start:1e-3,end:1e-4}"]
    train(*overrides, "steps=120", "out=extended")
    rlexp.resume("extended", "steps=160")
    rlexp.resume("extended", "steps=2e2")
    train(*overrides, "horizon=120", "out=long")
    assert_same_run("long", "extended")
    assert column("extended", "train/learning_rate")[200] == 1e-4
    rlexp.train("extended/config.yaml", "out=repeated")
    assert_same_run("repeated", "extended")


def test_a_run_of_no_steps_can_be_extended():
    train(*small("ppo"), *LOGGED, "steps=0", "out=extended")
    rlexp.resume("extended", "steps=200")
    train(*small("ppo"), *LOGGED, "out=unbroken")
    assert_same_run("unbroken", "extended")


@pytest.mark.parametrize("buffer", [True, False])
def test_a_larger_budget_keeps_the_ratio_of_updates_with_or_without_the_buffer(buffer, capsys):
    first = train(*small("sac"), "algo.gradient_steps=-1", f"checkpoint.buffer={buffer}", "steps=100", "out=run")
    assert (b"replay/columns" in next(Path("run/checkpoints").iterdir()).read_bytes()) == buffer
    second = rlexp.resume("run", "steps=200")
    assert (first.updates, second.steps, second.updates) == (80, 200, 180 if buffer else 160)
    assert ("no replay buffer" in capsys.readouterr().err) != buffer


@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_an_environment_that_cannot_be_replayed_starts_a_new_episode_and_says_so(algo, capsys):
    stop_at([94], *small(algo), ROBOT, *(["buffer.n_step=3"] if algo == "sac" else []))
    result = rlexp.resume("stopped")
    assert "2 of 2 environments could not replay" in capsys.readouterr().err
    assert "could not replay" in Path("stopped/run.log").read_text()
    assert (result.status, result.steps, result.episodes) == ("finished", 200, 18)
    assert set(column("stopped", "rollout/ep_len_mean").values()) == {10}


def test_without_replay_no_action_is_ever_repeated():
    Robot.moves = 0
    stop_at([94], *small("sac"), ROBOT, "checkpoint.replay_env=false")
    rlexp.resume("stopped")
    assert Robot.moves == 200


def test_changes_that_cannot_be_honoured_are_refused_by_name_and_change_nothing():
    before = contents(stop_at([94], *small("sac")))
    refusals = {
        "algo.net_arch=[32,32]": r"algo.net_arch \(\[16, 16\] → \[32, 32\]\)",
        "seed=1": r"seed \(0 → 1\)",
        "env=Hopper": "env.id",
        "env.n_envs=3": "env.n_envs",
        "env.normalize_obs=true": r"env.normalize_obs \(false → true\)",
        "buffer=prioritized": "buffer._target_",
        "buffer.capacity=999": "buffer.capacity",
        "algo.gamma=0.5": "algo.gamma",
        "algo=td3": "algo=td3",
        "steps=50": "steps=50 is behind",
        "steps=many": "steps must be",
        "stepz=300": "Did you mean steps",
        "out=elsewhere": "own folder",
    }
    for change, message in refusals.items():
        with pytest.raises(RequestError, match=message):
            rlexp.resume("stopped", change)
    assert contents("stopped") == before


def test_a_changed_rate_is_honoured_and_recorded(capsys):
    stop_at([94], *small("sac"))
    rlexp.resume("stopped", "algo.learning_rate=0.01", "algo.batch_size=8", "test.episodes=1")
    rates = column("stopped", "train/learning_rate")
    assert (rates[94], rates[96]) == (3e-4, 0.01)
    assert "algo.learning_rate (0.0003 → 0.01)" in Path("stopped/run.log").read_text()
    assert summary("stopped")["test_return_mean"] is not None
    with pytest.raises(RequestError, match="would do nothing"):
        rlexp.resume("stopped", "algo.learning_rate=0.1")


def test_an_edited_config_or_another_runs_checkpoint_is_refused():
    stop_at([94], *small("dqn"))
    shutil.copytree("stopped", "edited")
    edit("edited/config.yaml", "n_envs: 2", "n_envs: 3")
    with pytest.raises(RequestError, match=r"other settings.*env.n_envs \(2 → 3\)"):
        rlexp.resume("edited")
    shutil.copy("stopped/config.yaml", "edited")
    edit("edited/config.yaml", "\nsteps: 200", "\nsteps: 400")
    with pytest.raises(RequestError, match=r"horizon \(200 → 400\)"):
        rlexp.resume("edited")
    Path("edited/config.yaml").write_text("")
    with pytest.raises(RequestError, match="damaged"):
        rlexp.resume("edited")
    other = stop_at([100], *small("dqn"), "seed=1", out="other")
    shutil.copytree(other / "checkpoints", "stopped/checkpoints", dirs_exist_ok=True)
    with pytest.raises(RequestError, match=r"seed \(1 → 0\)"):
        rlexp.resume("stopped")


def test_a_finished_run_is_left_alone_unless_it_is_extended():
    train(*small("dqn"), "out=run")
    before = contents("run")
    assert main(["resume", "run"]) == main(["resume", "latest"]) == 0
    assert contents("run") == before
    shutil.rmtree("run/checkpoints")
    with pytest.raises(RequestError, match="no checkpoint to extend"):
        rlexp.resume("run", "steps=300")


def test_ending_a_stopped_run_where_it_stands_repeats_no_step():
    stop_at([96], *small("dqn"), *LOGGED)
    rlexp.resume("stopped", "steps=96")
    assert [row["time/total_timesteps"] for row in rows("stopped")] == [16, 32, 48, 60, 64, 80, 96]
    assert {"test/mean_reward", "train/loss"} <= set(rows("stopped")[-1])


def test_a_lost_summary_or_log_does_not_stop_a_resume(capsys):
    train(*small("dqn"), "out=unbroken")
    stop_at([94], *small("dqn"))
    Path("stopped/summary.json").write_text("{")
    Path("stopped/progress.csv").unlink()
    rlexp.resume("stopped")
    assert "has lost 47 of its rows" in capsys.readouterr().err
    assert same_weights("unbroken", "stopped")
    assert cells("stopped")[1:] == cells("unbroken")[48:]


def test_a_callback_keeps_its_state_when_others_come_and_go():
    train(*small("dqn"), callbacks(part(Tally)), "out=unbroken")
    stop_at([94], *small("dqn"), also=[part(Tally)])
    rlexp.resume("stopped", callbacks("rlexp.run.callbacks.Callback", part(Tally)))
    assert_same_run("unbroken", "stopped")


def test_resume_auto_starts_continues_skips_and_extends():
    overrides = [*small("dqn"), *LOGGED, "resume=auto"]
    train(*overrides, "out=unbroken")
    stop_at([94], *overrides)
    train(*overrides, "out=stopped")
    assert_same_run("unbroken", "stopped")
    before = contents("stopped")
    assert train(*overrides, "out=stopped").status == "finished"
    with pytest.raises(RequestError, match=r"different run.*algo.learning_rate"):
        train(*overrides, "out=stopped", "algo.learning_rate=0.1")
    assert contents("stopped") == before
    assert train(*overrides, "out=stopped", "steps=240").steps == 240
    assert train(*overrides, "out=stopped", "steps=240").steps == 240
    assert checkpoint_steps("stopped") == [200, 240]
    with pytest.raises(RequestError, match="fixed folder"):
        train(*overrides)


@pytest.mark.parametrize("overrides", [[], ["device=cpu"]])
def test_a_run_from_a_gpu_goes_on_on_a_cpu(overrides, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    train(*small("per_dqn"), "out=unbroken")
    stop_at([94], *small("per_dqn"))
    edit("stopped/config.yaml", "\ndevice: cpu", "\ndevice: cuda")
    edit("stopped/config.yaml", "  device: auto", "  device: cuda")
    edit("stopped/config.yaml", "engine: auto", "engine: cuda_graph")
    Path("stopped/summary.json").write_text(json.dumps(summary("stopped") | {"device": "cuda:0"}))
    with pytest.raises(RequestError, match="needs a GPU"):
        rlexp.resume("stopped", "device=cuda")
    assert rlexp.resume("stopped", *overrides).device == "cpu"
    assert "device cuda:0 → cpu" in capsys.readouterr().err
    assert same_weights("unbroken", "stopped")
