"""A policy file imports the code that it names only with `trust`, and nothing is ever unpickled."""

import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.run.policy_file import PolicyFile
from tests.support.running import small, train

MODULE = """
import gymnasium, torch

class Encoder(torch.nn.Linear):
    def __init__(self, space):
        super().__init__(space.shape[0], 3)

class Activation(torch.nn.Tanh):
    pass

class Wrapper(gymnasium.Wrapper):
    pass

gymnasium.registry.pop("Mine-v0", None)
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=20)
"""


@pytest.fixture(autouse=True)
def _a_module_of_the_users(monkeypatch):
    Path("users_code.py").write_text(MODULE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("users_code", None)


def trained_with(*overrides):
    train(*small("dqn"), "steps=0", *overrides, "out=run")
    sys.modules.pop("users_code", None)
    return shutil.copy("run/final.safetensors", "alone.safetensors")


@pytest.mark.parametrize("key", ["algo.encoder={_target_:users_code.Encoder}", "algo.activation=users_code.Activation"])
def test_a_network_with_the_users_code_needs_trust(key, capsys):
    alone = trained_with(key)
    for location in (alone, "run", "run/checkpoints/step-0000000000.safetensors"):
        with pytest.raises(RequestError, match=r"users_code.*trust=true"):
            rlexp.load_policy(location)
        assert main(["eval", location]) == 2
    assert "users_code" not in sys.modules
    assert rlexp.load_policy(alone, trust=True)([0, 0, 0, 0]) in (0, 1)
    assert main(["eval", alone, "trust=true", "episodes=1"]) == 0


@pytest.mark.parametrize(
    "key",
    [
        "env=users_code:Mine-v0",
        "env.wrappers=[users_code.Wrapper]",
        "eval.env.wrappers=[{_target_:users_code.Wrapper}]",
    ],
)
def test_an_environment_with_the_users_code_needs_trust_or_the_runs_config(key, capsys):
    alone = trained_with(key)
    Path("config.yaml").write_text("some: other program\n")
    assert main(["eval", alone, "episodes=1"]) == 2
    assert "users_code" in capsys.readouterr().err
    assert main(["eval", alone, "episodes=1", "env=CartPole"]) == 0
    assert main(["eval", alone, "episodes=1", "env.id=CartPole-v1", "env.wrappers=[]"]) == 0
    rlexp.load_policy(alone)
    assert "users_code" not in sys.modules
    assert main(["eval", "run", "episodes=1"]) == main(["eval", alone, "episodes=1", "trust=true"]) == 0


def test_code_named_in_any_other_place_of_the_file_is_not_imported_either(capsys):
    saved, named = PolicyFile.read(trained_with()), {"_target_": "users_code.Activation"}
    env, blueprint = saved.about["env"], saved.blueprint
    files = [replace(saved, about=saved.about | {"env": env | {key: named}}) for key in env if key != "vector"]
    files += [replace(saved, about=saved.about | {key: named}) for key in ("env", "max_episode_steps")]
    files += [replace(saved, blueprint=blueprint | change) for change in (named, {"extra": named})]
    for file in files:
        file.write(Path("run/other.safetensors"))
        assert main(["eval", "run/other.safetensors"]) == 2
        assert "users_code" not in sys.modules
    replace(saved, about=saved.about | {"env": env | {"vector": named}}).write(Path("run/other.safetensors"))
    assert main(["eval", "run/other.safetensors"]) == 0 and "users_code" not in sys.modules  # that key is not read


def test_a_description_that_cannot_be_built_gets_a_plain_message():
    saved = PolicyFile.read(trained_with())
    for change in ({"unknown": 1}, {"architecture": {}}, {"_target_": "rlexp.nets.architecture.Body"}):
        replace(saved, blueprint=saved.blueprint | change).write(Path("other.safetensors"))
        with pytest.raises(RequestError, match="This policy"):
            rlexp.load_policy("other.safetensors")


def test_nothing_is_pickled_or_unpickled(monkeypatch):
    train(*small("per_dqn"), "steps=0")  # lazy imports may need these names
    for owner, names in ((pickle, "dump dumps load loads Pickler Unpickler"), (torch, "save load")):
        for name in names.split():
            monkeypatch.setattr(owner, name, None)
    train(*small("per_dqn"), "test.episodes=1", "out=run")
    assert rlexp.resume("run", "steps=220").steps == 220
    rlexp.load_policy("run")
    written = {path.suffix for path in Path("run").rglob("*.*") if "code" not in path.parts}
    assert written == {".safetensors", ".json", ".yaml", ".csv", ".log", ""}
