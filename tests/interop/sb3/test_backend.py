import functools
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer

import rlexp
from rlexp.core.errors import RequestError, RunError
from tests.interop.odd_envs import Diary, KeepTrainer, observations, odd
from tests.support import running
from tests.support.running import rows, same_weights, weights

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch", "ignore::RuntimeWarning")

ALGOS = ["sac", "td3", "ddpg", "dqn", "qrdqn", "ppo", "a2c", "tqc", "crossq"]
small = functools.cache(running.small)


def train(algo, *overrides, backend="sb3"):
    keep = f"callbacks=[{KeepTrainer.__module__}.KeepTrainer]"
    return running.train(*small(algo), "steps=60", "engine=eager", f"backend={backend}", keep, *overrides)


def assert_file_acts_as_model(folder):
    policy, trainer = rlexp.load_policy(folder), KeepTrainer.trainer
    codec, normalizer = policy.spaces.observation, trainer.model.get_vec_normalize_env()
    batch = codec.rows(24)
    for row, observation in zip(batch, observations(codec.space), strict=True):
        codec.encode(observation, row)
    shown = trainer._adapter._observations(batch)
    theirs, _ = trainer.model.predict(normalizer.normalize_obs(shown) if normalizer else shown, deterministic=True)
    ours, action = policy.act(batch), policy.spaces.action
    ours = ours.clip(action.low, action.high) if action.continuous else ours
    np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=1e-5)


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.one_in(3)
def test_both_backends_take_the_same_steps_and_log_the_same_things(algo):
    shared = ["steps=61", "eval.every_steps=30", "eval.episodes=1", "test.episodes=1", "log.every_steps=10"]
    shared += ["algo.learning_rate=lin_1e-3"]
    ours, theirs = train(algo, *shared, backend="rlexp"), train(algo, *shared)
    assert type(KeepTrainer.trainer.model).__name__.lower() == algo
    assert set(ours) == set(theirs)
    assert (theirs.status, theirs.backend, theirs.steps) == ("finished", "sb3", 62)
    assert (ours.steps, ours.updates, ours.updates_per_step) == (theirs.steps, theirs.updates, theirs.updates_per_step)
    assert theirs.updates > 0 and 0 < theirs.seconds["update"] < theirs.seconds["train"]
    assert {path.name for path in ours.folder.iterdir()} == {path.name for path in theirs.folder.iterdir()}
    for our_row, their_row in zip(rows(ours.folder), rows(theirs.folder), strict=True):
        assert ("eval/mean_reward" in our_row) == ("eval/mean_reward" in their_row)
        assert {key for key in their_row if key.startswith("train/")} <= set(our_row)
        assert any(key.endswith("loss") for key in our_row) == any(key.endswith("loss") for key in their_row)
        for key in ("time/total_timesteps", "train/n_updates", "train/learning_rate", "rollout/exploration_rate"):
            assert our_row.get(key) == pytest.approx(their_row.get(key))
    assert_file_acts_as_model(theirs.folder)


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_callbacks_are_called_at_the_same_moments(algo):
    diaries = []
    for backend in ("rlexp", "sb3"):
        Diary.entries = []
        words = ["steps=200", "eval.every_steps=24", "eval.episodes=1", f"callbacks=[{Diary.__module__}.Diary]"]
        assert train(algo, *words, backend=backend).stopped_by == "Diary"
        diaries.append(Diary.entries)
    assert diaries[0] == diaries[1]


def test_both_backends_start_from_the_same_weights_and_a_seed_repeats():
    assert same_weights(train("qrdqn", "steps=2").folder, train("qrdqn", "steps=2", backend="rlexp").folder)
    first, again, other = (train("sac", "steps=30", f"seed={seed}").folder for seed in (1, 1, 2))
    assert same_weights(first, again) and not same_weights(first, other)


def test_settings_reach_the_model():
    words = ["buffer.n_step=3", "buffer.capacity=1e3", "algo.noise.type=ornstein_uhlenbeck", "algo.noise.std=0.3"]
    words += ["algo.use_sde=true", "algo.sde_sample_freq=4", "algo.ent_coef=auto_0.1", "algo.activation=elu"]
    words += ["algo.net_arch={pi:[8],qf:[9,10]}", "algo.optimizer=adamw", "algo.train_freq=8", "algo.gradient_steps=2"]
    words += ["algo.target_update_interval=2", "algo.learning_rate=lin_1e-3", "horizon=96", "steps=48", "threads=2"]
    result = train("sac", *words, "env.normalize_obs=true", "env.normalize_reward=true", "algo.gamma=0.9")
    model = KeepTrainer.trainer.model
    assert isinstance(model.replay_buffer, NStepReplayBuffer) and (model.n_steps, model.buffer_size) == (3, 1000)
    assert repr(model.action_noise.base_noise) == "OrnsteinUhlenbeckActionNoise(mu=[0.], sigma=[0.3])"
    assert (model.use_sde, model.sde_sample_freq, model.get_vec_normalize_env().gamma) == (True, 4, 0.9)
    assert isinstance(model.actor.latent_pi[1], torch.nn.ELU) and model.critic.qf1[2].weight.shape == (10, 9)
    assert isinstance(model.critic.optimizer, torch.optim.AdamW)
    assert model.critic.optimizer.param_groups[0]["lr"] == pytest.approx(5e-4)
    assert (result.threads, result.updates) == (2, 4)
    assert_file_acts_as_model(result.folder)


def test_a_time_limit_is_stored_as_one_with_the_true_last_observation():
    train("td3", "env.n_envs=1", "steps=30", "algo.learning_starts=30")
    buffer = KeepTrainer.trainer.model.replay_buffer
    assert np.flatnonzero(buffer.timeouts).tolist() == np.flatnonzero(buffer.dones).tolist() == [24]
    continues = (buffer.next_observations[:29] == buffer.observations[1:30]).all((1, 2))
    assert np.flatnonzero(~continues).tolist() == [24]


@pytest.mark.parametrize(
    ("algo", "seen", "actions", "words"),
    [
        ("ppo", "nested", "dict", ["env.normalize_obs=true", "algo.max_grad_norm=null", "algo.batch_size=null"]),
        ("ppo", "image", "binary", ["algo.share_encoder=false"]),
        ("a2c", "matrix", "grid", ["algo.use_sde=true"]),
        ("dqn", "offset", "offset", []),
        ("dqn", "tuple", "discrete", ["env.n_envs=1", "algo.train_freq=null", "algo.episodes_per_rollout=1"]),
        ("td3", "camera", "box", ["steps=26"]),
    ],
)
def test_other_spaces(algo, seen, actions, words):
    result = train(algo, "steps=30", *odd(seen, actions), *words)
    assert result.updates > 0
    assert_file_acts_as_model(result.folder)


@pytest.mark.parametrize(
    ("algo", "words", "named"),
    [
        ("reinforce", [], "no algo=reinforce"),
        ("rainbow", [], "CategoricalHead.*Double.*algo.dueling=true.*algo.noisy=true.*buffer=prioritized"),
        (
            "dqn",
            ["algo/loss=squared", "algo.exploration_schedule=exponential"],
            "exponential.*Squared|Squared.*exponential",
        ),
        ("dqn", ["buffer.sampler=sweep", "engine=cpu_graph"], "engine=cpu_graph; buffer.sampler=sweep"),
        ("dqn", ["buffer.n_step=2", *odd("tuple", "discrete")], "buffer.n_step=2 with Dict or Tuple"),
        ("dqn", odd("icon", "discrete"), "images under 36 pixels"),
        ("sac", ["algo.target_update_interval=2"], "algo.target_update_interval=2 unless"),
        ("sac", ["algo.max_grad_norm=1", "algo.layer_norm=true"], "algo.layer_norm=true; algo.max_grad_norm=1"),
        ("sac", ["algo.warmup_steps=5", "algo.critic_learning_rate=0.1"], "warmup_steps=5.*critic_learning_rate=0.1"),
        ("td3", ["algo.value_tau=0.1", "algo.share_encoder=true"], "algo.share_encoder=true; algo.value_tau=0.1"),
        ("td3", ["algo.train_freq=null", "algo.episodes_per_rollout=1"], "with env.n_envs above 1"),
        ("ppo", ["algo.squashed_actions=true", "algo.batch_size=1"], "squashed_actions=true; algo.batch_size=1"),
        ("ppo", odd("vector", "unbounded"), "unbounded actions"),
        ("a2c", ["+algo.n_epochs=3", "algo.encoder={_target_:my.Net}"], "algo.encoder=my.Net; algo.n_epochs=3"),
    ],
)
def test_what_it_lacks_is_refused_by_name_before_anything_is_written(algo, words, named):
    with pytest.raises(RequestError, match=named):
        train(algo, *words)
    assert not Path("outputs").exists()


def test_a_missing_sb3_contrib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    with pytest.raises(RequestError, match="sb3-contrib extra"):
        train("qrdqn")


def test_init_from_reaches_the_model_and_its_targets():
    source = train("sac", "env.normalize_obs=true", "steps=30", backend="rlexp").folder
    result = train("sac", "env.normalize_obs=true", "steps=2", f"init_from={source}", "seed=5")
    assert same_weights(source, result.folder)
    model = KeepTrainer.trainer.model
    assert np.array_equal(model.critic_target.qf1[0].weight.detach(), weights(source)["critic/q.1.0.weight"])
    assert model.get_vec_normalize_env().obs_rms.count > 30


@pytest.mark.parametrize("algo", ["sac", "dqn", "ppo"])
def test_a_run_resumed_between_rollouts_ends_as_an_unbroken_one_and_unpickles_nothing(algo, monkeypatch):
    words = ["horizon=72", "env.normalize_obs=true", "env.normalize_reward=true"]
    whole, half = train(algo, *words, "steps=72"), train(algo, *words, "steps=48")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    monkeypatch.setattr(torch, "load", None)
    resumed = rlexp.resume(half.folder, "steps=72")
    assert resumed.updates == whole.updates and same_weights(whole.folder, half.folder)
    assert "It cannot restore" in (half.folder / "run.log").read_text()


def test_a_checkpoint_without_the_buffer_refills_it_first():
    folder = train("ddpg", "steps=30", "checkpoint.buffer=false").folder
    assert rlexp.resume(folder, "steps=54").updates == 5 + 2
    assert "the replay buffer, which the policy refills for 20 steps" in (folder / "run.log").read_text()


@pytest.mark.parametrize(("algo", "actions"), [("sac", "box"), ("ppo", "discrete"), ("td3", "box")])
def test_a_nan_is_explained(algo, actions):
    with pytest.raises(RunError, match="NaN or infinite"):
        train(algo, *odd("vector", actions), "+env.kwargs.reward=1e30", "algo.learning_rate=1e20")


@pytest.mark.slow
def test_it_learns():
    words = ["algo=ppo", "env=CartPole", "preset=zoo", "backend=sb3", "steps=30000", "test.episodes=20"]
    assert running.train(*words).test_return_mean > 400
