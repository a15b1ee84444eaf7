"""`rlexp eval` and `rlexp.load_policy`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlexp
from rlexp.cli.main import main
from tests.support import forks
from tests.support.running import rows, small, train
from tests.support.stateful import WALK, Walk
from tests.support.stopping import stop_at

SETTINGS = "env.kwargs.centre=1000 env.normalize_obs=true algo.learning_rate=0.01 steps=400 seed=3 eval.episodes=4"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("eval") / "run"
    extra = ["eval.every_steps=100", "test.episodes=3", "checkpoint.every_steps=100", "checkpoint.keep=9"]
    return train(*small("sac"), WALK, *SETTINGS.split(), *extra, "eval.max_episode_steps=7", f"out={out}")


@pytest.fixture
def result(original):
    shutil.copytree(original.folder, "run")
    return original


def evaluate(*arguments):
    assert main(["eval", *arguments, "out=scores.json"]) == 0
    scores = json.loads(Path("scores.json").read_text())
    Path("scores.json").unlink()
    return scores


def test_the_best_policy_alone_in_a_new_process_scores_exactly_what_was_logged(result):
    shutil.move("run/best.safetensors", "alone.safetensors")
    output = forks.run("eval", "alone.safetensors", "episodes=4", "seed=3", "trust=true", "out=scores.json")
    assert json.loads(Path("scores.json").read_text())["mean_reward"] == result.best_eval_return_mean > 3
    assert f"{result.best_eval_return_mean:.10g}" in output


def test_each_checkpoint_has_its_own_statistics_and_the_test_can_be_played_again(result):
    logged = {
        int(row["time/total_timesteps"]): row["eval/mean_reward"] for row in rows("run") if "eval/mean_reward" in row
    }
    for steps in (100, 300):
        checkpoint = f"run/checkpoints/step-{steps:010d}.safetensors"
        assert evaluate(checkpoint, "episodes=4", "seed=3")["mean_reward"] == logged[steps]
    assert evaluate("run", "episodes=3", "seed=3", "test=true")["mean_reward"] == result.test_return_mean


@pytest.mark.parametrize("deterministic", [True, False])
def test_an_episode_scores_the_same_however_many_are_asked_for(result, deterministic):
    one, hundred = (
        evaluate("run", f"deterministic={deterministic}", *count)["returns"] for count in (["episodes=1"], [])
    )
    assert (one, len(hundred)) == (hundred[:1], 100)


def test_its_options(result):
    usual = evaluate("run", "episodes=5")
    assert evaluate("run", "episodes=5", "n_envs=2")["returns"] == pytest.approx(usual["returns"])
    assert usual != evaluate("run", "episodes=5", "seed=1")
    assert usual != evaluate("run", "episodes=5", "deterministic=false")
    assert (usual["mean_ep_length"], usual["success_rate"]) == (7, 1)
    assert evaluate("run", "episodes=1", "max_episode_steps=null")["mean_ep_length"] == 10
    assert evaluate("run", "episodes=1", "env.kwargs.length=3")["mean_ep_length"] == 3
    assert evaluate("run", "episodes=1", "env.max_episode_steps=2")["mean_ep_length"] == 2
    assert evaluate("run", "episodes=20", WALK)["success_rate"] < 1  # without the saved `centre`
    Walk.shown = 0
    evaluate("run", "episodes=2", "render=true")
    assert Walk.shown == 14


def test_another_environment_with_the_same_spaces():
    train(*small("dqn"))
    older, own = (evaluate("latest", f"env={env}", "episodes=2") for env in ("CartPole-v0", "CartPole"))
    assert (older.pop("about")["env"]["id"], own.pop("about")["env"]["id"]) == ("CartPole-v0", "CartPole-v1")
    assert older == own


def test_a_video_has_every_frame_of_the_first_episode(result, capsys):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
    evaluate("run", "episodes=2", "video=true")
    evaluate("run", "episodes=2", "video=films/l'été 1.mp4")
    for path in (*Path("run/videos").iterdir(), Path("films/l'été 1.mp4")):
        header, *frames = imageio_ffmpeg.read_frames(str(path))
        assert (header["size"], header["fps"], len(frames)) == ((22, 16), 10, 8)
    shutil.rmtree("run/videos")
    Path("run/videos").touch()
    assert main(["eval", "run", "episodes=1", "video=true"]) == 1
    assert "could not be written" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a run's folder"),
        (["nowhere"], "does not exist"),
        (["run/checkpoints"], "not a run's folder"),
        (["run/progress.csv"], "not an rlexp policy"),
        (["run", "episodes=0"], "episodes must be"),
        (["run", "episode=3"], "Did you mean episodes?"),
        (["run", "eval.episodes=3"], "Did you mean episodes?"),
        (["run", "env=CartPole"], "where the spaces are the same"),
        (["run", "env=Nothing-v0"], "no environment"),
        (["run", "render=true", "video=true"], "render or video"),
        (["run", "out=run/summary.json"], "exists already"),
        (["run", "video=run/summary.json"], "exists already"),
    ],
)
def test_mistakes_are_explained(result, arguments, message, capsys):
    assert main(["eval", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_an_unfinished_run_points_to_its_other_policies(capsys):
    stop_at([94], *small("dqn"))
    assert main(["eval", "stopped"]) == 2
    assert "checkpoints folder" in capsys.readouterr().err


def test_a_loaded_policy_takes_raw_observations_and_gives_the_environments_actions(result):
    state = np.random.get_state()[1].copy()
    policy = rlexp.load_policy("run")
    up, down = policy(np.array([1001.0])), policy([999.0])
    assert up[0] > 0 > down[0] and Walk().action_space.contains(up)
    assert np.array_equal(up, policy(np.array([1001.0])))
    assert np.array_equal(up, rlexp.load_policy(Path("run/checkpoints/step-0000000400.safetensors"))([1001.0]))
    assert np.array_equal(state, np.random.get_state()[1])
    with pytest.raises(ValueError):
        policy([1.0, 2.0])
