"""An environment as a class, a function or an instance."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlexp
from rlexp import RequestError
from rlexp.cli.main import main
from rlexp.envs import TensorEnv
from tests.support.masked_envs import Picky
from tests.support.running import same_weights
from tests.support.tiny import Walk, tiny

gymnasium.register("TinyWalk-v0", Walk)


def test_every_form_learns_what_the_registered_one_does():
    registered = tiny(env="TinyWalk-v0")
    for form in (Walk, lambda: Walk(), partial(Walk, pay=1.0), Walk()):
        result = tiny(env=form)
        assert same_weights(result, registered) and result.test_return_mean == 5


def test_arguments_and_wrappers_may_be_objects_and_reach_workers():
    def doubled(env):
        return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)

    limit = partial(gymnasium.wrappers.TimeLimit, max_episode_steps=2)
    settings = {"kwargs": {"pay": np.array([1.0, 0.5])}, "wrappers": [doubled, limit], "vector": "async"}
    result = tiny("ppo", {"env": settings}, env=Walk)
    assert result.test_return_mean == result.progress["rollout/ep_rew_mean"].iloc[-1] == 2 * 1.5 * 2


def test_an_instance_is_tested_only_after_training_and_stays_open(capsys):
    tested, untested = Walk(), Walk()
    result = tiny(env=tested, timed=True, log={"verbose": 1})
    tiny(env=untested, test={"episodes": 0})
    assert tested.calls[: len(untested.calls)] == untested.calls
    assert len(tested.calls) - len(untested.calls) == 2 * 6
    assert "eval/mean_reward" not in result.progress and not tested.closed
    assert "no timed evaluation, and the final test plays on it after training" in capsys.readouterr().out


def test_a_second_instance_is_evaluated_in():
    result = tiny(env=Walk(), eval_env=Walk(pay=3), eval={"every_steps": 16, "episodes": 1})
    assert list(result.progress["eval/mean_reward"].dropna()) == [15, 15]


def test_an_instance_resumes_exactly_in_a_session_that_is_given_it_again(new_session, capsys):
    whole, half = tiny(env=Walk(), steps=48), tiny(env=Walk(), steps=16, horizon=48)
    new_session()
    assert main(["resume", str(half.folder), "steps=48"]) == main(["eval", str(half.folder)]) == 2
    assert capsys.readouterr().err.count("which no file holds: env=Walk.") == 2
    assert same_weights(rlexp.resume(half.folder, env=Walk(), steps=48), whole)


def test_evaluate_keeps_the_runs_arguments_for_its_own_class_alone(new_session):
    result = tiny(env=Walk, env__kwargs__pay=2)
    assert rlexp.evaluate(result, episodes=1).mean == 10
    new_session()
    assert rlexp.evaluate(result, env=Walk, episodes=1).mean == 10
    assert rlexp.evaluate(result, env=lambda: Walk(), episodes=1).mean == 5
    assert rlexp.load_env(result, env=Walk).unwrapped.pay == 2


def batch(num_envs):
    return SyncVectorEnv([Walk] * num_envs, autoreset_mode="SameStep")


def test_batches_of_gymnasium_and_of_stable_baselines_learn_alike():
    made = tiny(env=batch, env__n_envs=2)
    for instance in (batch(2), DummyVecEnv([Walk] * 2)):
        result = tiny(env=instance)
        assert same_weights(result, made) and result.test_return_mean == 5
        assert not instance.envs[0].closed


def test_a_masked_batch_keeps_to_its_masks_and_has_no_test():
    result = tiny(env=DummyVecEnv([partial(Picky, "method")] * 2), env__action_masks=True)
    assert (result.steps, result.test_return_mean) == (32, None)


class Still(TensorEnv):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, pay):
        self.pay = pay

    def initial_state(self, n):
        return {"x": torch.rand(n, 1)}

    def transition(self, state, action):
        return state, self.pay + 0 * state["x"][:, 0], action >= 0

    def observe(self, state):
        return state["x"]


def test_an_instance_of_a_tensor_env_serves_any_number_and_timed_evaluation():
    result = tiny(env=Still(7.0), env__n_envs=2, eval={"every_steps": 32, "episodes": 1})
    assert "vector: tensor" in (result.folder / "config.yaml").read_text()
    assert result.best_eval_return_mean == 7


THE_ONE = Walk()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": THE_ONE, "eval__every_steps": 8}, "eval.every_steps needs timed evaluation.*eval_env="),
        ({"env": THE_ONE, "eval_env": THE_ONE, "eval__stop_at": 1, "timed": True}, "eval.stop_at needs timed"),
        ({"env": THE_ONE, "env__n_envs": 2}, "instance of 1, so env.n_envs=2 cannot apply"),
        ({"env": THE_ONE, "env__kwargs__pay": 2}, "env.kwargs cannot apply"),
        ({"env": THE_ONE, "env__vector": "async"}, "env.vector=async cannot apply"),
        ({"env": THE_ONE, "eval__video": True}, "not made with render_mode='rgb_array'"),
        ({"env": lambda: THE_ONE}, "This Walk is in use already"),
        ({"env": [Walk(), Walk()]}, "not a list"),
        ({"env": lambda: 3}, "gave a int, which is not a gymnasium.Env"),
        ({"env": lambda: batch(2)}, "A function that makes a batch takes num_envs"),
        ({"env": Walk, "env__kwargs__pai": 2}, "Unknown key pai.*Did you mean pay"),
        ({"env": batch(2), "env__frame_stack": 2}, "takes no env.wrappers, env.frame_stack"),
        ({"env": VecNormalize(DummyVecEnv([Walk]))}, "VecNormalize.*env.normalize_obs"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(settings, message, tmp_path):
    with pytest.raises(RequestError, match=message):
        tiny(**settings)
    assert not list(tmp_path.iterdir())
    assert not rlexp.envs.live_envs._IN_USE


def test_a_callback_cannot_evaluate_on_the_instance_that_trains():
    class Scores(rlexp.Callback):
        def on_rollout_end(self, run, rollout):
            rlexp.evaluate(run.policy, episodes=1)

    with pytest.raises(RequestError, match="in use already"):
        tiny(env=Walk(), callbacks=Scores())
