"""A model with stacked frames sees the same stacks, and acts the same, on both sides."""

import json
import zipfile

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

import rlexp
from tests.interop.odd_envs import Odd, odd
from tests.interop.policies import load, refusal, succeeds, write_policy
from tests.interop.sb3_models import import_words, save_model, vector_env
from tests.support.running import QUIET, same_weights

STACK = "env.frame_stack=3"


def assert_same_episode(location, model, their_env):
    """The first steps, where padding matters, and one beyond them."""
    policy, env = load(location), rlexp.load_env(location, trust=True)
    their_env.seed(1)
    ours, theirs = env.reset(seed=1)[0], their_env.reset()
    for _ in range(4):
        action = policy(ours)
        np.testing.assert_allclose(action, model.predict(theirs, deterministic=True)[0][0], rtol=0, atol=1e-5)
        assert (np.float32([-1, 0]) < action).any() and (action < np.float32([3, 0.5])).any(), "both are clipped"
        (ours, _, ended, *_), theirs = env.step(action), their_env.step([action])[0]
        assert not ended


@pytest.mark.parametrize("seen", ["vector", "matrix", "image", "planes", "camera", "arm"])
def test_a_model_from_under_vec_frame_stack_comes_in_and_goes_out_again(seen, capsys):
    their_env = VecFrameStack(vector_env(seen, "box"), 3)
    model = save_model("td3", seen, env=their_env)
    assert "as by VecFrameStack" in succeeds(capsys, *import_words(seen), STACK)
    assert_same_episode("imported", model, their_env)
    assert "env = VecFrameStack(env, 3)" in succeeds(capsys, "export", "imported", "out=back.zip")
    assert_same_episode("imported", sb3.TD3.load("back.zip", their_env, buffer_size=1), their_env)


def test_the_stack_is_asked_for_and_kept_by_eval_and_fine_tuning(capsys):
    save_model("a2c", env=VecFrameStack(vector_env("vector", "box"), 3))
    assert "add env.frame_stack=3" in refusal(capsys, *import_words())
    succeeds(capsys, *import_words(), STACK)
    assert "mean_reward" in succeeds(capsys, "eval", "imported", "episodes=1", odd()[0])
    rlexp.train("imported/config.yaml", *QUIET[1:], "steps=8", "engine=eager", "out=tuned")
    assert rlexp.load_env("tuned").observation_space.shape == (12,) and not same_weights("imported", "tuned")


@pytest.mark.parametrize("seen", ["vector", "arm"])
def test_a_model_from_under_gymnasiums_stack_is_known_by_its_shape(seen, capsys):
    their_env = DummyVecEnv([lambda: gymnasium.wrappers.FrameStackObservation(Odd(seen), 3)])
    model = save_model("td3", seen, env=their_env)
    assert "first frame repeated" in succeeds(capsys, *import_words(seen), STACK)
    assert_same_episode("imported", model, their_env)


@pytest.mark.parametrize("seen", ["vector", "image", "planes", "camera", "unsorted"])
def test_an_export_prints_a_wrapper_that_gives_the_stacks_it_knows(seen, capsys):
    write_policy("td3", seen, "box", STACK)
    printed = succeeds(capsys, "export", "policy.safetensors", "out=model.zip")
    names = {
        "gymnasium": gymnasium,
        "rlexp": rlexp,
        "env": Odd(seen),
        "model": sb3.TD3.load("model.zip", buffer_size=1),
    }
    exec(printed.partition("Wrap each environment: ")[2], names)
    their_env = DummyVecEnv([lambda: names["env"]])
    assert_same_episode("policy.safetensors", names["model"], their_env)
    succeeds(capsys, *import_words(seen), STACK)
    assert_same_episode("imported", names["model"], their_env)


def test_an_export_from_before_the_style_was_recorded_comes_back_as_it_went(capsys):
    write_policy("td3", "planes", "box", STACK)
    succeeds(capsys, "export", "policy.safetensors", "out=new.zip")
    with zipfile.ZipFile("new.zip") as new, zipfile.ZipFile("model.zip", "w") as old:
        data = json.loads(new.read("data"))
        del data["rlexp_frame_style"]
        old.writestr("data", json.dumps(data))
        old.writestr("policy.pth", new.read("policy.pth"))
    succeeds(capsys, *import_words("planes"), STACK)
    assert rlexp.load_env("imported").reset()[0][0].any()


def test_what_vec_frame_stack_cannot_stack_is_refused(capsys):
    words = ["algo=ppo", *odd("discrete"), STACK, "env.frame_style=sb3"]
    assert "stacks only Box observations" in refusal(capsys, *words)
