import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import rlexp
from rlexp.core.spaces import leaves
from tests.interop.odd_envs import Mixer, observations
from tests.interop.policies import refusal, succeeds, write_policy
from tests.support.running import ALGOS, needs_a_dataset, needs_continuous_actions, only_clones, small, train

NORMALISED = "env.normalize_obs=true"


def by_name(role, space, values):
    """A batch as the model's arrays."""

    def at(value, path):
        return at(value[path[0]], path[1:]) if path else value

    return {
        ".".join(map(str, (role, *path))): np.array([at(value, path) for value in values], leaf.dtype)
        for path, leaf in leaves(space, role)
    }


def assert_acts_as(policy, path):
    onnx.checker.check_model(path, full_check=True)
    session, seen = onnxruntime.InferenceSession(path), observations(policy.spaces.observation.space)
    actions = [policy(observation) for observation in seen]
    for count in (1, 3, len(seen)):
        expected = by_name("action", policy.spaces.action.space, actions[:count])
        found = session.run(list(expected), by_name("observation", policy.spaces.observation.space, seen[:count]))
        for ours, theirs in zip(expected.values(), found, strict=True):
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-5, strict=True)
    assert any(len(np.unique(part, axis=0)) > 1 for part in expected.values()), "it always acts alike"
    assert [item.shape for item in session.get_outputs()] == [["batch", *part.shape[1:]] for part in found]


@pytest.mark.parametrize(
    "case",
    [
        ("sac", "vector", "box", NORMALISED),
        ("sac", "matrix", "grid", "algo.use_sde=true", "algo.layer_norm=true", "algo.activation=mish"),
        ("td3", "camera", "box", "algo.share_encoder=true"),
        ("td3", "unsorted", "whole", "algo.activation=gelu"),
        ("ppo", "nested", "dict", NORMALISED),
        ("ppo", "vector", "box", "algo.use_sde=true"),
        ("ppo", "image", "unbounded"),
        ("ppg", "multi", "multi"),
        ("a2c", "planes", "box", "algo.squashed_actions=true"),
        ("reinforce", "offset", "binary"),
        ("dqn", "offset", "offset", "algo.net_arch=[]"),
        ("rainbow", "vector", "discrete", NORMALISED),
        ("qrdqn", "tuple", "discrete", "algo.n_quantiles=5"),
        ("td3", "icon", "box"),
        ("flash_sac", "vector", "box", "algo.net_arch=[12,12]"),
        ("q_table", "tuple", "offset"),
    ],
    ids=lambda case: "-".join(case[:3]),
)
def test_the_model_acts_as_the_policy(case, capsys):
    policy = write_policy(*case)
    succeeds(capsys, "export", "policy.safetensors", "format=onnx", "out=policy.onnx")
    assert_acts_as(policy, "policy.onnx")


@pytest.mark.parametrize("algo", sorted(set(ALGOS) - {"hac", "q_table"}))  # the one cannot be, and the other is above
def test_every_algorithms_own_networks_are_exported(algo, capsys):
    actions = "box" if needs_continuous_actions(algo) else "discrete"
    data = ["dataset=unread"] * (needs_a_dataset(algo) or only_clones(algo))
    write_policy(algo, "vector", actions, "algo.net_arch=[12,12]", *data)
    succeeds(capsys, "export", "policy.safetensors", "out=policy.onnx")  # which compares its actions with the policy's
    onnx.checker.check_model("policy.onnx", full_check=True)


def test_a_trained_run_is_exported_beside_its_policy_and_never_over_a_file(capsys):
    folder = train(*small("ppo"), "steps=48", "engine=eager", NORMALISED, "out=é run").folder
    printed = succeeds(capsys, "export", "latest")
    assert "input  observation: float32 [batch, 4]" in printed and "output action: int64 [batch]" in printed
    session = onnxruntime.InferenceSession(folder / "final.onnx")
    seen, policy = np.random.default_rng(0).standard_normal((20, 4), np.float32), rlexp.load_policy(folder)
    assert session.run(None, {"observation": seen})[0].tolist() == [policy(row) for row in seen]
    assert "exists already" in refusal(capsys, "export", str(folder))


def test_a_users_encoder_needs_trust(capsys):
    policy = write_policy("sac", "unsorted", "box", f"algo.encoder={{z:{{_target_:{Mixer.__module__}.Mixer}}}}")
    assert "trust=true" in refusal(capsys, "export", "policy.safetensors", "out=new/policy.onnx")
    succeeds(capsys, "export", "policy.safetensors", "out=new/policy.onnx", "trust=true")
    assert_acts_as(policy, "new/policy.onnx")


def test_pooling_and_a_transformer_are_exported(capsys):
    encoder = "algo.encoder._target_=tests.support.encoders.PooledAndAttended"
    result = train(*small("dqn"), "env=Catch", encoder, "steps=30", "engine=cpu_graph", "out=run")
    succeeds(capsys, "export", "run", "out=policy.onnx", "trust=true")
    assert_acts_as(rlexp.load_policy(result.folder, trust=True), "policy.onnx")


@pytest.mark.parametrize(("encoder", "reason"), [("Branching", "acts differently"), ("Exotic", "digamma")])
def test_an_encoder_that_onnx_cannot_hold_is_refused(encoder, reason, capsys):
    write_policy("sac", "vector", "box", f"algo.encoder={{_target_:{Mixer.__module__}.{encoder}}}")
    assert reason in refusal(capsys, "export", "policy.safetensors", "trust=true")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "Name a run's folder"),
        (["nowhere"], "does not exist"),
        (["run", "format=tflite"], "one of onnx, sb3"),
        (["run", "format=sb3", "out=a.onnx"], "use .zip"),
        (["run", "fromat=onnx"], "Did you mean format"),
        (["run", "trust=no"], "true or false"),
    ],
)
def test_a_wrong_request_is_explained(words, named, capsys):
    assert named in refusal(capsys, "export", *words)


def test_help_imports_no_torch():
    code = "import sys; from rlexp.cli.main import main; main(['export', '-h']); main(['import', '-h'])"
    code += "; assert 'torch' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "format=onnx" in printed and "MODEL.zip" in printed
