"""`rlexp export format=sb3` and `rlexp import`, checked in Stable-Baselines3 itself."""

import base64
import io
import json
import pickle
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from rlexp.config.library import read_config
from tests.interop.odd_envs import Odd
from tests.interop.policies import load, refusal, succeeds, write_policy
from tests.interop.sb3_models import assert_same_actions, import_words, model_class, save_model, vector_env
from tests.support.running import QUIET, same_weights, weights

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")

NORMALISED = "env.normalize_obs=true"


@pytest.mark.parametrize(
    "case",
    [
        ("sac", "vector", "box", NORMALISED, "algo.net_arch={pi:[9],qf:[8,7]}", "algo.learning_rate=lin_1e-3"),
        ("sac", "matrix", "grid", "algo.use_sde=true", "algo.ent_coef=0.1", "algo.activation=elu"),
        ("td3", "unsorted", "box", NORMALISED),
        ("ddpg", "discrete", "box", "algo.net_arch=[]"),
        ("ppo", "camera", "box", "algo.share_encoder=false", "algo.batch_size=null", "algo.n_steps=8"),
        ("ppo", "multi", "multi"),
        ("a2c", "vector", "binary"),
        ("a2c", "image", "box", "algo.use_sde=true"),
        ("dqn", "vector", "discrete"),
        ("qrdqn", "vector", "discrete", "algo.n_quantiles=5"),
        ("tqc", "unsorted", "box", "algo.n_quantiles=5", "algo.n_critics=3"),
        ("crossq", "vector", "box", "algo.batch_norm_eps=0.1"),
    ],
    ids=lambda case: "-".join(case[:3]),
)
def test_an_exported_model_acts_as_the_policy_and_comes_back(case, capsys):
    policy, normalised = write_policy(*case), NORMALISED in case
    printed = succeeds(capsys, "export", "policy.safetensors", "format=sb3", "out=model.zip")
    assert (
        f"{model_class(case[0]).__name__}.load('model.zip')" in printed
        and ("VecNormalize.load" in printed) == normalised
    )
    normalizer = VecNormalize.load("model.vecnormalize.pkl", vector_env(*case[1:3])) if normalised else None
    assert_same_actions(policy, model_class(case[0]).load("model.zip", buffer_size=1), normalizer)
    for entry in json.loads(zipfile.ZipFile("model.zip").read("data")).values():
        assert not (isinstance(entry, dict) and b"rlexp" in base64.b64decode(entry.get(":serialized:", "")))

    if normalised:
        assert "normalization=FILE.pkl" in refusal(capsys, *import_words(*case[1:3]))
    succeeds(capsys, *import_words(*case[1:3]), *["normalization=model.vecnormalize.pkl"] * normalised)
    if case[2] != "binary":  # two logits became their difference
        assert same_weights("policy.safetensors", "imported")
    assert_same_actions(load("imported"), model_class(case[0]).load("model.zip", buffer_size=1), normalizer)


def test_an_exported_model_trains_on_and_says_what_it_leaves_out(capsys):
    write_policy("double_dqn", "vector", "discrete", "algo.learning_rate={type:cosine,start:0.01}", "algo.gamma=0.9")
    printed = succeeds(capsys, "export", "policy.safetensors", "out=model.zip")
    assert "without algo.bootstrap=Double; the schedule of algo.learning_rate" in printed
    model = sb3.DQN.load("model.zip", Odd("vector", "discrete"), learning_starts=0)
    assert (model.gamma, model.learning_rate, model.buffer_size, model.num_timesteps) == (0.9, 0.01, 10**6, 7)
    assert torch.equal(model.q_net.q_net[0].weight, model.q_net_target.q_net[0].weight)
    assert model.learn(8)._n_updates == 2


@pytest.mark.parametrize(
    ("case", "named"),
    [
        (("q_table", "discrete", "discrete"), "no algo=q_table"),
        (("rainbow", "vector", "discrete"), "algo.head=CategoricalHead; algo.dueling=true; algo.noisy=true"),
        (("sac", "nested", "whole", "algo.layer_norm=true"), "algo.layer_norm=true; Tuple or nested"),
        (("dqn", "icon", "offset"), "images under 36 pixels"),
        (("dqn", "vector", "offset"), "action whose start is not 0"),
        (("ppo", "vector", "dict"), "Dict or Tuple actions"),
        (("ppo", "vector", "box", "algo.squashed_actions=true"), "algo.squashed_actions=true"),
        (("droq", "vector", "box"), "algo.dropout_rate=0.01"),
        (("iqn", "vector", "discrete"), "algo.head=ImplicitHead"),
        (("crossq", "unsorted", "box"), "CrossQ has no MultiInputPolicy"),
    ],
)
def test_what_it_cannot_represent_is_refused_by_name(case, named, capsys):
    write_policy(*case)
    assert named in refusal(capsys, "export", "policy.safetensors", "format=sb3")


def test_an_existing_statistics_file_stops_the_whole_export(capsys):
    write_policy("sac", "vector", "box", NORMALISED)
    Path("policy.vecnormalize.pkl").write_text("mine")
    assert "exists already" in refusal(capsys, "export", "policy.safetensors", "format=sb3")


@pytest.mark.parametrize(
    ("algo", "seen", "actions", "arguments"),
    [
        ("sac", "unsorted", "box", {"policy_kwargs": {"activation_fn": torch.nn.LeakyReLU, "n_critics": 3}}),
        ("sac", "vector", "box", {"use_sde": True, "ent_coef": 0.2}),
        ("a2c", "vector", "box", {"use_sde": True, "policy_kwargs": {"full_std": False}}),
        ("td3", "camera", "box", {"policy_kwargs": {"net_arch": {"pi": [9], "qf": []}}}),
        ("ddpg", "matrix", "grid", {}),
        ("ppo", "unsorted", "multi", {"policy_kwargs": {"net_arch": {"pi": [], "vf": [5]}}}),
        (
            "ppo",
            "image",
            "box",
            {"policy_kwargs": {"net_arch": None, "features_extractor_kwargs": {"features_dim": 9}}},
        ),
        ("a2c", "vector", "binary", {}),
        ("dqn", "discrete", "discrete", {"policy_kwargs": {"activation_fn": torch.nn.Tanh}}),
        ("qrdqn", "vector", "discrete", {"policy_kwargs": {"n_quantiles": 4, "net_arch": [32]}}),
        ("tqc", "vector", "box", {"top_quantiles_to_drop_per_net": 1, "policy_kwargs": {"n_quantiles": 4}}),
        ("crossq", "vector", "box", {"use_sde": True, "policy_kwargs": {"batch_norm": False}}),
    ],
)
def test_an_imported_policy_acts_as_the_model(algo, seen, actions, arguments, capsys):
    model = save_model(algo, seen, actions, **arguments)
    assert f"({algo}, 0 steps)" in succeeds(capsys, *import_words(seen, actions))
    assert_same_actions(load("imported"), model)


def test_an_imported_critic_gives_the_same_values(capsys):
    model = save_model("sac", "unsorted")
    succeeds(capsys, *import_words("unsorted"))
    observation, action = {"a": 1, "m": np.float32([0.1, 0.2, 0.3]), "z": np.float32([4, 5])}, [0.5, -0.5]
    theirs = model.critic.qf1[0](torch.tensor([4, 5, 0, 1, 0, *observation["m"], *action]))
    layer = {name: weights("imported")[f"critic/q.1.0.{name}"] for name in ("weight", "bias")}
    ours = layer["weight"] @ [0, 1, 0, *observation["m"], 4, 5, *action] + layer["bias"]
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


@pytest.mark.parametrize("protocol", [4, 5])
def test_statistics_are_asked_for_and_read(protocol, capsys):
    env = VecNormalize(vector_env("unsorted", "box"), norm_obs_keys=["z", "m"], epsilon=0.01)
    model = save_model("a2c", "unsorted", env=env, learn=16)
    Path("stats é.pkl").write_bytes(pickle.dumps(env, protocol))
    assert "normalization=FILE.pkl" in refusal(capsys, *import_words("unsorted"))
    succeeds(capsys, *import_words("unsorted"), "normalization=stats é.pkl")
    assert_same_actions(load("imported"), model, env)
    assert read_config(Path("imported/config.yaml"))["env"]["normalize_reward"]


@pytest.mark.parametrize(
    ("options", "named"),
    [({"clip_obs": 5, "norm_obs_keys": ["z", "m"]}, "clip_obs=5"), ({"norm_obs_keys": ["z"]}, "norm_obs_keys")],
)
def test_statistics_that_we_would_apply_otherwise_are_refused(options, named, capsys):
    save_model("sac", "unsorted")
    VecNormalize(vector_env("unsorted", "box"), **options).save("stats.pkl")
    assert named in refusal(capsys, *import_words("unsorted"), "normalization=stats.pkl")


def test_the_printed_commands_score_and_fine_tune_it(capsys):
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, 0.25), theta=0.3)
    rate = LinearSchedule(1e-5, 1e-6, 0.5)
    save_model("td3", action_noise=noise, learning_rate=rate, train_freq=3, learning_starts=5, batch_size=4, n_steps=2)
    printed = succeeds(capsys, *import_words()[:-1], "out=my import é")
    config = read_config(Path("my import é/config.yaml"))
    assert config["algo"]["noise"] == {"type": "ornstein_uhlenbeck", "std": 0.25, "theta": 0.3, "dt": 0.01}
    assert config["algo"]["learning_rate"] == {"type": "linear", "start": 1e-5, "end": 1e-6, "fraction": 0.5}
    assert (config["algo"]["train_freq"], config["buffer"]["n_step"], config["buffer"]["capacity"]) == (3, 2, 50)

    score, tune = (shlex.split(line.partition("rlexp ")[2]) for line in printed.splitlines()[-2:])
    assert "mean_reward" in succeeds(capsys, *score, "episodes=1")
    succeeds(capsys, *tune, *QUIET[1:], "steps=12", "engine=eager", "out=tuned")
    before, after = weights("my import é"), weights("tuned")
    assert all(0 < np.abs(after[name] - before[name]).max() < 1e-4 for name in before)
    assert "init_from" in refusal(capsys, "resume", "my import é", "steps=1e6")
    assert "holds a run" in refusal(capsys, *import_words()[:-1], "out=my import é")


def test_settings_are_carried_over_or_named(capsys):
    noise = NormalActionNoise(np.zeros(2), np.full(2, 0.5))
    save_model("sac", env=vector_env("vector", "box", 2), learn=2, action_noise=noise, learning_rate=lambda left: 0.1)
    assert "in place of its learning_rate." in succeeds(capsys, *import_words())
    config = read_config(Path("imported/config.yaml"))
    assert (config["algo"]["noise"]["type"], config["algo"]["noise"]["std"], config["env"]["n_envs"]) == (
        "gaussian",
        0.5,
        2,
    )


@pytest.mark.parametrize("target", ["auto", -0.5])
def test_tqcs_target_entropy_is_carried_over(target, capsys):
    save_model("tqc", target_entropy=target)
    assert "in place of" not in succeeds(capsys, *import_words())
    assert read_config(Path("imported/config.yaml"))["algo"]["target_entropy"] == target


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 4)


@pytest.mark.parametrize(
    ("algo", "arguments", "spaces", "named"),
    [
        ("trpo", {}, (), "a TRPO model"),
        ("ppo", {"policy_kwargs": {"features_extractor_class": Extractor}}, (), "features_extractor_class="),
        ("ppo", {"use_sde": True, "policy_kwargs": {"squash_output": True}}, (), "squash_output=True"),
        ("sac", {"policy_kwargs": {"activation_fn": torch.nn.SELU}}, (), "algo.activation=module.Class"),
        ("sac", {}, ("matrix", "box"), "observations with the shape [4]"),
        ("sac", {}, ("vector", "unbounded"), "actions with low [-1.  0.]"),
        ("ppo", {}, ("vector", "discrete"), "actions with a Box space"),
        ("ppo", {}, ("tuple", "box"), "Tuple or nested"),
    ],
)
def test_a_model_that_we_would_run_otherwise_is_refused(algo, arguments, spaces, named, capsys):
    save_model(algo, **arguments)
    assert named in refusal(capsys, *import_words(*spaces))


def test_an_activation_is_imported_if_the_user_names_it(capsys):
    model = save_model("sac", policy_kwargs={"activation_fn": torch.nn.SELU})
    succeeds(capsys, *import_words(), "algo.activation=torch.nn.SELU")
    assert_same_actions(load("imported", trust=True), model)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["missing.zip", "env=Pendulum"], "is not a file"),
        (["text.zip", "env=Pendulum"], "not a Stable-Baselines3 model"),
        (["text.zip"], "Add env=NAME"),
        (["text.zip", "env=Pendulum", "algo.gamma=0.5"], "Unknown key algo.gamma"),
        (["text.zip", "env=Pendulum", NORMALISED], "normalization=FILE.pkl"),
    ],
)
def test_a_wrong_request_is_explained(words, named, capsys):
    Path("text.zip").write_text("no zip")
    assert named in refusal(capsys, "import", *words)


def rewrite_zip(member, change, new_name=None):
    with zipfile.ZipFile("model.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    torch.save(change(torch.load(io.BytesIO(members.pop(member)))), changed := io.BytesIO())
    with zipfile.ZipFile("model.zip", "w") as archive:
        for name, content in (members | {new_name or member: changed.getvalue()}).items():
            archive.writestr(name, content)


def test_the_layout_with_one_encoder_and_shared_first_layers_from_before_version_1_7(capsys):
    model = save_model("ppo", "image")
    model.policy.mlp_extractor.value_net[0].load_state_dict(model.policy.mlp_extractor.policy_net[0].state_dict())
    model.save("model.zip")
    succeeds(capsys, *import_words("image")[:-1], "out=present")

    def old_name(name):
        return re.sub(r"(policy|value)_net\.0", "shared_net.0", name).replace("_net.2", "_net.0")

    rewrite_zip("policy.pth", lambda new: {old_name(k): v for k, v in new.items() if not k.startswith(("pi_", "vf_"))})
    succeeds(capsys, *import_words("image"))
    assert_same_actions(load("imported"), model)
    assert same_weights("present", "imported")


def test_the_temperature_is_found_under_its_files_old_name(capsys):
    save_model("sac", ent_coef="auto_0.25")
    rewrite_zip("pytorch_variables.pth", dict, "tensors.pth")
    succeeds(capsys, *import_words())
    (temperature,) = (array for name, array in weights("imported").items() if name.startswith("temperature"))
    assert np.exp(temperature) == pytest.approx(0.25)


def test_a_trained_crossq_brings_its_running_statistics_and_its_own_betas(capsys):
    model = save_model("crossq", learn=30, learning_starts=10, batch_size=8, policy_kwargs={"renorm_warmup_steps": 5})
    succeeds(capsys, *import_words())
    assert_same_actions(load("imported"), model)
    assert weights("imported")["critic/q.0.0.steps"] == 20
    algo = read_config(Path("imported/config.yaml"))["algo"]
    assert (algo["renorm_warmup_steps"], algo["optimizer_kwargs"]["betas"]) == (5, [0.5, 0.999])
