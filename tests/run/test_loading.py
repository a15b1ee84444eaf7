"""What `load_policy`, `load_env` and a callback's `run.policy` hand to the user."""

import numpy as np
import pytest
import torch

import rlexp
from rlexp.core.errors import RequestError
from rlexp.run.callbacks import Callback
from tests.support.running import same_weights, small, train, weights
from tests.support.stopping import callbacks, part


def own_tensors(policy):
    name, module = policy.network.name, policy.network.module
    return {f"{name}/{layer}": tensor.numpy().copy() for layer, tensor in module.state_dict().items()}


class CallsTheModule(Callback):
    def on_rollout_end(self, run, rollout):
        run.policy.network.module(torch.ones(3, 4))

    def on_training_end(self, run):
        CallsTheModule.last = own_tensors(run.policy)


@pytest.mark.parametrize("word", ["engine=auto", "backend=sb3", "algo.encoder._target_=tests.interop.odd_envs.Mixer"])
def test_a_policys_module_holds_the_trained_weights_and_calling_it_changes_nothing(word):
    train(*small("dqn"), "steps=60", word, "out=plain")
    train(*small("dqn"), "steps=60", word, callbacks(part(CallsTheModule)), "out=run")
    assert same_weights("plain", "run")
    np.testing.assert_equal(CallsTheModule.last, weights("run"))
    np.testing.assert_equal(own_tensors(rlexp.load_policy("run", trust=True)), weights("run"))


def test_a_network_whose_module_was_looked_at_can_still_go_back_to_its_first_weights(monkeypatch):
    seen = []
    monkeypatch.setattr(Callback, "on_step", lambda self, run, step: seen.append(run.policy.network.initial_state()))
    train(*small("dqn"), "steps=40", "engine=eager", callbacks(part(Callback)))
    assert torch.equal(seen[0]["q"], seen[-1]["q"])


def test_load_env_takes_overrides_and_text_is_never_taken_for_trust():
    train(*small("sac"), "steps=0", "engine=eager", "env.kwargs.g=5", "out=run")
    assert rlexp.load_env("run").unwrapped.g == 5
    assert rlexp.load_env("run", "env.kwargs.g=2").unwrapped.g == 2
    assert rlexp.load_env("run", "env.kwargs.g=2", render_mode="rgb_array").render_mode == "rgb_array"
    assert rlexp.load_env("run", True, "rgb_array").render_mode == "rgb_array"
    assert rlexp.load_env("run", False, render_mode="rgb_array").render_mode == "rgb_array"
    with pytest.raises(RequestError, match=r"load_env takes env and env\.\* keys, unlike render=true"):
        rlexp.load_env("run", "render=true")
    for load in (lambda: rlexp.load_policy("run", "device=cpu"), lambda: rlexp.load_env("run", trust="false")):
        with pytest.raises(RequestError, match="trust must be True or False"):
            load()


def test_a_key_of_training_is_not_taken_in_silence(caplog):
    train(*small("sac"), "steps=0", "engine=eager", "out=run")
    rlexp.load_env("run", "env.normalize_obs=true")
    assert "env.normalize_obs is for training" in caplog.text
