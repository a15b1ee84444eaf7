"""sb3-contrib's RecurrentPPO and MaskablePPO: as a backend, and in exported and imported zips."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces as gym
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.vec_env import VecNormalize

import rlexp
from rlexp.core.errors import RequestError
from rlexp.run.callbacks import Callback
from rlexp.run.checkpoints import read_checkpoint
from tests.interop.odd_envs import KeepTrainer, Odd, observations, odd
from tests.interop.policies import load, refusal, succeeds, write_policy
from tests.interop.sb3_models import import_words, vector_env
from tests.support import running
from tests.support.masked_envs import Picky, masked
from tests.support.running import rows, same_weights

LSTM, MASKS = ["algo.memory=lstm", "algo.memory_size=6"], "env.action_masks=true"
SMALL = ["algo.net_arch=[8]", "algo.n_steps=8", "algo.batch_size=8", "algo.n_epochs=2", "env.n_envs=2", "engine=eager"]
REMEMBERING = ["env=CartPoleNoVel", "env.max_episode_steps=11", *LSTM]


def train(*words, backend="sb3"):
    keep = f"callbacks=[{KeepTrainer.__module__}.KeepTrainer]"
    return running.train("algo=ppo", *SMALL, "steps=32", f"backend={backend}", keep, *words)


def assert_remembers_alike(policy, model, normalizer=None):
    """Over two episodes, in what it does and in what it holds."""
    state, actions = None, []
    for i, observation in enumerate(observations(policy.spaces.observation.space)):
        if begins := i % 12 == 0:
            policy.reset()
        actions.append(policy(observation))
        shown = normalizer.normalize_obs(observation) if normalizer else observation
        theirs, state = model.predict(shown, state, np.array([begins]), deterministic=True)
        np.testing.assert_allclose(actions[-1], theirs, rtol=0, atol=1e-5)
        np.testing.assert_allclose(policy.memory(1), np.concatenate(state, 2)[0], rtol=0, atol=1e-5)
    assert np.abs(policy.memory(1)).max() > 0.01


def assert_keeps_to_masks_alike(policy, model):
    rng, choices, differs = np.random.default_rng(0), policy.spaces.action.choices, False
    for observation in observations(policy.spaces.observation.space):
        mask = np.concatenate([np.arange(n) != rng.integers(n) for n in choices])
        theirs = model.predict(observation, deterministic=True, action_masks=mask)[0]
        assert np.array_equal(policy(observation, action_mask=mask), theirs)
        differs |= not np.array_equal(theirs, model.predict(observation, deterministic=True)[0])
    assert differs, "no mask mattered"


class Masked(Odd):
    def action_masks(self):
        space = self.action_space
        return np.ones(2 * space.n if isinstance(space, gym.MultiBinary) else np.sum(getattr(space, "nvec", 3)), bool)


gymnasium.register("OddMasked-v0", Masked, max_episode_steps=10)
OFFERING = f"env={__name__}:OddMasked-v0"


@pytest.mark.parametrize(
    ("words", "kind"),
    [(REMEMBERING, RecurrentPPO), (masked(way="obs", multi=True, seen="vector"), MaskablePPO)],
    ids=["memory", "masks"],
)
def test_both_backends_take_the_same_steps_and_log_the_same_things(words, kind):
    words = [*words, "eval.every_steps=16", "eval.episodes=1", "test.episodes=2", "log.every_steps=16"]
    ours, theirs = train(*words, backend="rlexp"), train(*words)
    model = KeepTrainer.trainer.model
    assert type(model) is kind and theirs.test_return_mean is not None
    assert (ours.steps, ours.updates) == (theirs.steps, theirs.updates) == (32, 8)
    assert [set(row) >= {"eval/mean_reward", "train/value_loss"} for row in rows(theirs.folder)[:2]] == [True] * 2
    if kind is RecurrentPPO:
        assert model.policy.lstm_actor.hidden_size == model.policy.lstm_critic.hidden_size == 6
        assert_remembers_alike(load(theirs.folder), model)
    else:
        policy, mask = load(theirs.folder), np.array([0, 1, 1, 0, 1, 1])
        for value in np.float32([[0], [3], [6]]):
            expected = model.predict(value, deterministic=True, action_masks=mask)[0]
            assert np.array_equal(policy({"observation": value}, action_mask=mask), expected)


@pytest.mark.parametrize(
    "words",
    [
        [*masked(way="info"), "env.normalize_reward=true"],
        [*masked(way="method", seen="vector"), "env.normalize_obs=true"],
        masked("batch"),
    ],
    ids=["info", "method", "batch"],
)
def test_a_forbidden_action_never_reaches_the_environment(words):
    assert train(*words, "steps=48").updates == 12  # which would raise


@pytest.mark.parametrize(
    "words",
    [REMEMBERING, [*REMEMBERING, "env.normalize_obs=true"], masked()],
    ids=["memory", "normalised memory", "masks"],
)
def test_a_run_resumed_inside_an_episode_ends_as_an_unbroken_one(words):
    whole, half = train(*words, "horizon=48", "steps=48"), train(*words, "horizon=48", "steps=16")
    rlexp.resume(half.folder, "steps=48")
    assert same_weights(whole.folder, half.folder)


class Stop(Callback):
    def on_step(self, run, step):
        return run.progress.steps < 6


def test_a_checkpoint_inside_a_rollout_holds_the_memory_after_the_last_step():
    train(*REMEMBERING, "algo.n_steps=3", "algo.batch_size=6", "steps=6")
    after_three_steps = KeepTrainer.trainer.model._last_lstm_states.vf[1]
    folder = train(*REMEMBERING, f"callbacks=[{__name__}.Stop]").folder
    saved = read_checkpoint(max((folder / "checkpoints").glob("*.safetensors")))
    np.testing.assert_array_equal(saved["trainer"]["agent"]["memory"]["held"][1, 1], after_three_steps)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["algo=ppo", "algo.memory=gru"], "algo.memory=gru"),
        (["algo=recurrent_ppo", MASKS], "env.action_masks=true together with algo.memory"),
        (["algo=recurrent_ppo", "algo.sequence_length=8"], "algo.sequence_length=8"),
        (["algo=a2c", "algo.memory=lstm"], "algo.memory=lstm with algo=a2c"),
        (["algo=dqn", "algo.memory=lstm"], "algo.memory=lstm with algo=dqn"),
        (["algo=a2c", MASKS], "env.action_masks=true with algo=a2c"),
        (["algo=qrdqn", MASKS], "env.action_masks=true with algo=qrdqn"),
        (["algo=ppo", MASKS, "algo.n_steps=9", "algo.batch_size=4"], "algo.batch_size=4 .* last batch of one"),
    ],
)
def test_other_combinations_are_refused_by_name_before_anything_is_written(words, named):
    with pytest.raises(RequestError, match=named):
        running.train(*words, "env=Taxi", "env.n_envs=1", "backend=sb3", "steps=8")
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("seen", "actions", "words"),
    [
        ("unsorted", "box", ["env.normalize_obs=true", "algo.sequence_length=8"]),
        ("camera", "binary", ["algo.share_encoder=false", "algo.n_steps=64"]),
    ],
)
def test_a_memory_is_exported_and_comes_back(seen, actions, words, capsys):
    policy, normalised = write_policy("ppo", seen, actions, *LSTM, *words), "env.normalize_obs=true" in words
    printed = succeeds(capsys, "export", "policy.safetensors", "out=model.zip")
    assert "RecurrentPPO.load" in printed and "episode_start" in printed
    assert ("without algo.sequence_length=8" in printed) == normalised
    normalizer = VecNormalize.load("model.vecnormalize.pkl", vector_env(seen, actions)) if normalised else None
    model = RecurrentPPO.load("model.zip")
    assert_remembers_alike(policy, model, normalizer)
    succeeds(capsys, *import_words(seen, actions), *["normalization=model.vecnormalize.pkl"] * normalised)
    assert_remembers_alike(load("imported"), model, normalizer)


@pytest.mark.parametrize("actions", ["discrete", "multi", "binary"])
def test_a_masked_policy_is_exported_and_comes_back(actions, capsys):
    policy = write_policy("ppo", "vector", actions, MASKS)
    printed = succeeds(capsys, "export", "policy.safetensors", "out=model.zip")
    assert "MaskablePPO.load" in printed and "action_masks=mask" in printed
    model = MaskablePPO.load("model.zip", Masked("vector", actions), n_steps=8, batch_size=8, n_epochs=1)
    assert_keeps_to_masks_alike(policy, model)
    assert "env.action_masks=false" in refusal(capsys, *import_words("vector", actions))  # it offers none
    succeeds(capsys, "import", "model.zip", OFFERING, *odd("vector", actions)[1:], "out=imported")
    assert same_weights("policy.safetensors", "imported")
    assert_keeps_to_masks_alike(load("imported"), model)
    assert model.learn(8)._n_updates == 1


@pytest.mark.parametrize(
    ("case", "named"),
    [
        (("ppo", "vector", "box", "algo.memory=gru"), "algo.memory=gru"),
        (("sac", "vector", "box", *LSTM), "algo.memory=lstm with algo=sac"),
        (("dqn", "vector", "discrete", MASKS), "env.action_masks=true with algo=dqn"),
        (("ppo", "vector", "discrete", MASKS, *LSTM), "env.action_masks=true together with algo.memory"),
    ],
)
def test_other_combinations_are_not_exported(case, named, capsys):
    write_policy(*case)
    assert named in refusal(capsys, "export", "policy.safetensors", "format=sb3")


def save_recurrent(seen="vector", **options):
    kind, options = "MultiInput" if seen == "unsorted" else "Mlp", {"lstm_hidden_size": 5} | options
    model = RecurrentPPO(f"{kind}LstmPolicy", vector_env(seen, "box"), n_steps=8, seed=0, policy_kwargs=options)
    with torch.no_grad():
        model.policy.action_net.weight *= 30
    model.save("model.zip")
    return model


def test_its_own_recurrent_model_is_imported_and_fine_tuned(capsys):
    model = save_recurrent("unsorted", net_arch={"pi": [], "vf": [7]})  # whose keys are in another order than ours
    assert "(recurrent_ppo, 0 steps)" in succeeds(capsys, *import_words("unsorted"))
    assert_remembers_alike(load("imported"), model)
    succeeds(capsys, "imported/config.yaml", *running.QUIET[1:], "steps=8", "engine=eager", "out=tuned")
    assert not same_weights("imported", "tuned")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n_lstm_layers": 2}, "n_lstm_layers=2"),
        ({"enable_critic_lstm": False}, "enable_critic_lstm=False"),
        ({"enable_critic_lstm": False, "shared_lstm": True}, "shared_lstm=True"),
        ({"lstm_kwargs": {"bias": False}}, "lstm_kwargs="),
    ],
)
def test_another_arrangement_of_lstms_is_not_imported(options, named, capsys):
    save_recurrent(**options)
    assert named in refusal(capsys, *import_words())


def test_a_model_that_reads_its_mask_as_a_feature_is_not_imported(capsys):
    env = Picky("obs", multi=True)
    MaskablePPO("MultiInputPolicy", env).save("model.zip")
    assert "among its observations" in refusal(capsys, "import", "model.zip", *masked(way="obs", multi=True))


def test_a_model_without_masks_can_be_imported_with_them(capsys):
    model = sb3.PPO("MlpPolicy", Odd("vector", "binary"), seed=0)
    model.save("model.zip")
    succeeds(capsys, "import", "model.zip", OFFERING, *odd("vector", "binary")[1:], MASKS, "out=imported")
    policy, (observation,) = load("imported"), observations(model.observation_space, 1)
    assert np.array_equal(policy(observation, action_mask=[1] * 6), model.predict(observation, deterministic=True)[0])
    assert policy(observation, action_mask=[0, 1, 1, 0, 0, 1]).tolist() == [1, 0, 1]
