import copy

import pytest
import torch
from torch import nn

from rlexp.core.errors import RequestError
from rlexp.learners import Learner, Network, Optimization, Optimizer, Target

TORCH = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "rmsprop": torch.optim.RMSprop, "sgd": torch.optim.SGD}
TORCH |= {"radam": torch.optim.RAdam}


class Regression(Learner):
    def __init__(self, optimization):
        torch.manual_seed(0)
        self.first, self.second = Network(nn.Linear(3, 4)), Network(nn.Linear(4, 1))
        self.copy = Target(self.first)
        self.optimizer = Optimizer(optimization, self.first, self.second)
        self.state = self.initial_state(torch.device("cpu"))
        self.state |= {name: self.state[name].requires_grad_() for name in self.networks}


@pytest.mark.parametrize("max_grad_norm", [None, 0.1])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adam", {}),
        ("adam", {"betas": [0.0, 0.9], "eps": 1e-3, "weight_decay": 0.1}),
        ("adamw", {}),
        ("radam", {}),
        ("radam", {"betas": [0.5, 0.5], "weight_decay": 0.1}),
        ("rmsprop", {}),
        ("rmsprop", {"alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
        ("sgd", {}),
        ("sgd", {"momentum": 0.9, "weight_decay": 0.1}),
    ],
)
def test_each_optimiser_matches_pytorchs(name, options, max_grad_norm):
    learner = Regression(Optimization(name, options, max_grad_norm))
    reference = copy.deepcopy(nn.Sequential(learner.first.module, learner.second.module))
    optimizer, state = TORCH[name](reference.parameters(), lr=0.01, **options), learner.state
    for x in torch.randn(10, 8, 3):
        loss = learner.second(state, learner.first(state, x)).square().mean()
        state = learner.optimizer.step(state, loss, torch.tensor(0.01))
        optimizer.zero_grad()
        reference(x).square().mean().backward()
        nn.utils.clip_grad_norm_(reference.parameters(), max_grad_norm or float("inf"))
        optimizer.step()
    expected = nn.utils.parameters_to_vector(reference.parameters())
    torch.testing.assert_close(torch.cat([state["first"], state["second"]]), expected, atol=1e-6, rtol=1e-5)


def test_moments_of_a_dead_unit_never_become_denormal():
    learner = Regression(Optimization("adam", {"betas": [0.5, 0.5]}))
    state = learner.state
    for step in range(200):
        loss = learner.first(state, torch.ones(1, 3)).sum() * (step == 0)
        state = learner.optimizer.step(state, loss, torch.tensor(0.01))
    moments = torch.cat([state["optimizer.mean.first"], state["optimizer.square.first"]])
    assert moments.abs().min() >= torch.finfo(torch.float32).tiny


def test_a_target_blends_and_takes_no_gradient():
    learner = Regression(Optimization())
    state = learner.state | {"first": learner.state["first"] + 1}
    torch.testing.assert_close(learner.copy.blend(state, 0.25)["copy"], state["copy"] + 0.25)
    assert torch.equal(learner.copy.blend(state, 1.0)["copy"], state["first"])
    assert not learner.copy(learner.copy.blend(state, 0.25), torch.ones(1, 3)).requires_grad


@pytest.mark.parametrize(
    ("options", "message"), [({"epz": 1}, "Did you mean eps"), ({"eps": 0}, "above 0"), ({"betas": 0.9}, "two numbers")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(RequestError, match=message):
        Optimization("adam", options).options()
