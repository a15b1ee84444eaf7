"""`rlexp import` runs no code from a stranger's files."""

import base64
import io
import json
import pickle
import zipfile
from pathlib import Path

import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import VecNormalize

from tests.interop.policies import load, refusal, succeeds
from tests.interop.sb3_models import assert_same_actions, import_words, save_model, vector_env


class Trap:
    """Creates a file when it is unpickled."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def replace_member(name, content):
    with zipfile.ZipFile("model.zip") as archive:
        members = {member: archive.read(member) for member in archive.namelist()} | {name: content}
    with zipfile.ZipFile("model.zip", "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def test_pickles_in_the_zips_data_do_not_run(tmp_path, capsys):
    model, marker = save_model("sac", policy_kwargs={"activation_fn": torch.nn.Tanh}), tmp_path / "marker"
    data = json.loads(zipfile.ZipFile("model.zip").read("data"))
    for entry in data.values():
        if isinstance(entry, dict) and ":serialized:" in entry:
            entry[":serialized:"] = base64.b64encode(pickle.dumps(Trap(marker))).decode()
    data |= {"gamma": {"_target_": "builtins.open", "file": str(marker), "mode": "w"}, "ent_coef": "${oc.env:HOME}"}
    replace_member("data", json.dumps(data))
    succeeds(capsys, *import_words())
    assert_same_actions(load("imported"), model)
    assert not marker.exists() and "oc.env" not in Path("imported/config.yaml").read_text()

    with pytest.raises(Exception):  # noqa: B017
        sb3.SAC.load("model.zip")
    assert marker.exists(), "the trap works where pickles are trusted"


@pytest.mark.parametrize("member", ["policy.pth", "pytorch_variables.pth"])
def test_a_pickle_among_the_weights_does_not_run(member, tmp_path, capsys):
    save_model("sac")
    torch.save({"log_ent_coef": Trap(tmp_path / "marker")}, content := io.BytesIO())
    replace_member(member, content.getvalue())
    assert "hold more than tensors" in refusal(capsys, *import_words())


def test_a_pickle_in_the_statistics_does_not_run(tmp_path, capsys):
    model, env = save_model("sac"), VecNormalize(vector_env("vector", "box"))
    Path("trap.pkl").write_bytes(pickle.dumps(Trap(tmp_path / "marker")))
    assert "VecNormalize.save" in refusal(capsys, *import_words(), "normalization=trap.pkl")
    env.extra = Trap(tmp_path / "marker")
    env.save("stats.pkl")
    succeeds(capsys, *import_words(), "normalization=stats.pkl")
    assert_same_actions(load("imported"), model, env)
    assert not (tmp_path / "marker").exists()
