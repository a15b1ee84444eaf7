"""Timed evaluation, the final test, and the policies that a run leaves."""

import itertools
from pathlib import Path

import gymnasium
import pytest

from rlexp.core.errors import RequestError
from rlexp.run import clock
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.policy_file import PolicyFile
from tests.support.running import rows, same_weights, small, train, weights
from tests.support.stateful import WALK, Walk
from tests.support.stopping import checkpoint_steps


def scored(folder, key="eval/mean_reward"):
    return {int(row["time/total_timesteps"]): row[key] for row in rows(folder) if key in row}


class Continuing(gymnasium.Wrapper):
    """It hides every end of an episode, the time limit's too."""

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.env.reset()[0] if terminated or truncated else obs, reward, False, False, info


def walk(*overrides):
    return train(*small("sac"), WALK, *overrides)


def test_intervals_fire_within_a_vector_step_of_their_marks(monkeypatch):
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda self, steps, *rest: saved.append(steps) or save(self, steps, *rest))
    intervals = ["eval.every_steps=100", "checkpoint.every_steps=100", "algo.train_freq=7", "eval.episodes=1"]
    result = train(*small("dqn"), "env.n_envs=3", "steps=1000", *intervals)
    marks = [102, 201, 300, 402, 501, 600, 702, 801, 900, 1002]
    assert list(scored(result.folder)) == saved == marks
    assert checkpoint_steps(result.folder) == marks[-2:]


def test_by_default_ten_times_but_not_during_the_warm_up():
    result = walk("eval.every_steps=null", "algo.learning_starts=50", "eval.episodes=1")
    assert list(scored(result.folder)) == list(range(60, 201, 20))


def test_by_episodes():
    result = walk("eval.every_steps=null", "eval.every_episodes=5", "eval.episodes=1")
    assert list(scored(result.folder)) == [60, 100, 160, 200]  # two episodes end every 20 steps


def test_by_seconds_of_training_and_so_are_checkpoints_and_max_seconds(monkeypatch):
    """The clock moves by a second for each step of a training environment, and starts late."""
    now, step = [1e9], Walk.step

    def slow_step(self, action):
        now[0] += self._pay
        return step(self, action)

    monkeypatch.setattr(Walk, "step", slow_step)
    monkeypatch.setattr(clock, "perf_counter", lambda: now[0])
    timed = ["eval.every_seconds=50", "checkpoint.every_seconds=70", "checkpoint.keep=9", "max_seconds=170"]
    result = walk("eval.every_steps=null", "eval.env.kwargs.pay=0", *timed)
    assert list(scored(result.folder)) == [50, 100, 150]
    assert checkpoint_steps(result.folder) == [70, 140, 170]
    assert (result.stopped_by, result.seconds["train"]) == ("max_seconds", 170)


@pytest.mark.parametrize("algo", ["sac", "noisy_dqn", "ppo"])
@pytest.mark.one_in(3)
def test_evaluation_never_changes_what_is_learned(algo):
    common = [*small(algo), "env.normalize_obs=true", "env.normalize_reward=true"]
    train(*common, "out=off")
    keys = (
        "eval.every_steps=26 eval.every_episodes=3 eval.episodes=4 eval.n_envs=3 eval.deterministic=false eval.seed=5"
    )
    train(*common, *keys.split(), "test.episodes=2", "out=on")
    assert same_weights("off", "on")
    assert scored("off", "rollout/ep_rew_mean") == scored("on", "rollout/ep_rew_mean")


def test_the_same_episodes_are_played_however_many_environments_share_them():
    common = [*small("ppo"), "eval.every_steps=100", "eval.episodes=5", "env.max_episode_steps=200"]
    one, three, other = (train(*common, extra).folder for extra in ("eval.n_envs=1", "eval.n_envs=3", "eval.seed=1"))
    assert scored(one) == scored(three) != scored(other)


def test_the_evaluation_environment_can_differ_and_the_test_uses_other_seeds():
    keys = ["eval.every_steps=200", "eval.env.max_episode_steps=4", "eval.prefix=valid", "test.episodes=10"]
    result = train(*small("sac"), *keys)
    last = rows(result.folder)[-1]
    assert (last["rollout/ep_len_mean"], last["valid/mean_ep_length"], last["test/mean_ep_length"]) == (25, 4, 4)
    assert result.test_return_mean == last["test/mean_reward"] != last["valid/mean_reward"]
    assert result.test_return_std == last["test/std_reward"]
    with pytest.raises(RequestError, match="where the spaces are the same"):
        walk("eval.env.id=Pendulum-v1", "test.episodes=1", "out=refused")
    assert not Path("refused").exists()


def test_with_no_evaluation_and_no_test_no_second_environment_is_built(monkeypatch):
    built, init = itertools.count(), Walk.__init__
    monkeypatch.setattr(Walk, "__init__", lambda self, **kwargs: (next(built), init(self, **kwargs))[1])
    result = walk("env.n_envs=1")
    assert (next(built), result.test_return_mean, result.best_eval_return_mean) == (1, None, None)


@pytest.mark.parametrize(
    ("overrides", "length"),
    [
        (["algo=q_table", "env=CliffWalking-v1"], 10_000),
        (["algo=q_table", "env=Taxi", f"env.wrappers=[{__name__}.Continuing]"], 10_000),
        (["algo=q_table", "env=Taxi", f"env.wrappers=[{__name__}.Continuing]", "env.max_episode_steps=1100"], 11_000),
        (["algo=ppo", WALK, "env.kwargs.length=0", "eval.max_episode_steps=30"], 30),
    ],
)
def test_an_endless_episode_is_cut_and_the_user_is_told(overrides, length, capsys):
    result = train(*overrides, "steps=0", "test.episodes=1")
    assert scored(result.folder, "test/mean_ep_length") == {0: length}
    assert f"cut at {length:,} steps" in capsys.readouterr().err


def test_best_is_the_best_evaluation_and_final_is_the_last_weights():
    result = walk("eval.every_steps=20", "eval.episodes=2", "algo.learning_rate=0.3", "algo.ent_coef=100")
    returns, best = scored(result.folder), PolicyFile.read(result.folder / "best.safetensors").about
    assert result.best_eval_return_mean == best["eval_return"] == max(returns.values()) == returns[best["steps"]]
    assert best["steps"] < 200
    assert same_weights(result.folder, result.folder / "checkpoints" / "step-0000000200.safetensors")
    assert weights(result.folder).keys() == weights(result.folder / "best.safetensors").keys()


def test_render_shows_one_training_environment_or_one_of_evaluation():
    Walk.shown = 0
    walk("render=true", "test.episodes=1")
    assert Walk.shown == 100
    walk("eval.render=true", "test.episodes=3")
    assert Walk.shown == 130
    with pytest.raises(RequestError, match="render or video"):
        walk("eval.render=true", "eval.video=true", "test.episodes=1")
