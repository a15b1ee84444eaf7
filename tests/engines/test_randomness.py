"""PyTorch's random functions inside a graph."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from rlexp.engines import Engine

N = 4000
WEIGHTS = torch.tensor([0.2, 0.0, 0.5, 0.3])
DRAWS = {
    "rand": (lambda: torch.rand(N), stats.uniform()),
    "rand, double": (lambda: torch.rand(N, dtype=torch.float64), stats.uniform()),
    "randn_like": (lambda: torch.randn_like(torch.ones(N)), stats.norm()),
    "uniform_": (lambda: torch.empty(N).uniform_(-2, 3), stats.uniform(-2, 5)),
    "exponential_": (lambda: torch.empty(N).exponential_(4), stats.expon(scale=0.25)),
    "log_normal_": (lambda: torch.empty(N).log_normal_(0, 0.5), stats.lognorm(0.5)),
    "Normal.sample": (lambda: torch.distributions.Normal(torch.ones(N), 3).sample(), stats.norm(1, 3)),
    "Normal.rsample": (lambda: torch.distributions.Normal(2.0, 0.5).rsample((N,)), stats.norm(2, 0.5)),
    "randint": (lambda: torch.randint(1, 4, (N,)), [0, 1 / 3, 1 / 3, 1 / 3]),
    "bernoulli": (lambda: torch.bernoulli(torch.full((N,), 0.1)), [0.9, 0.1]),
    "dropout": (lambda: F.dropout(torch.full((N,), 1.5), 0.25), [0.25, 0, 0.75]),
    "Categorical": (lambda: torch.distributions.Categorical(WEIGHTS).sample((N,)), WEIGHTS.tolist()),
    "without replacement": (lambda: torch.multinomial(WEIGHTS.expand(N, 4), 3)[:, 0], WEIGHTS.tolist()),
    "randperm": (lambda: (torch.randperm(2000).diff() > 0).long(), [0.5, 0.5]),
}


def runs(draw, engine, seed=0, count=3):
    program = Engine(engine, torch.device("cpu")).compile("it", lambda state, inputs: ({}, {"y": draw()}), {}, {})
    torch.manual_seed(seed)
    return np.stack([program.run()["y"].copy() for _ in range(count)])


@pytest.mark.parametrize("name", DRAWS)
def test_the_distribution_is_right_and_every_engine_draws_the_same(name, either_replayer, monkeypatch):
    draw, law = DRAWS[name]
    drawn = runs(draw, "cpu_graph")
    np.testing.assert_allclose(drawn, runs(draw, "eager"), rtol=1e-5, atol=1e-5, strict=True)
    assert drawn.dtype == draw().numpy().dtype
    if isinstance(law, list):
        counts, law = np.bincount(drawn.astype(int).ravel(), minlength=len(law)), np.array(law) / sum(law)
        assert not counts[law == 0].any() and stats.chisquare(counts[law > 0], law[law > 0] * drawn.size).pvalue > 1e-3
    else:
        assert stats.kstest(drawn.ravel(), law.cdf).pvalue > 1e-3


def test_runs_draws_neighbours_and_seeds_are_independent():
    def draw():
        return torch.stack([torch.rand(N + 1), torch.rand(N + 1)])

    rows = np.concatenate([runs(draw, "cpu_graph", seed).reshape(-1, N + 1) for seed in (0, 1)])
    correlations = np.corrcoef([*rows[:, 1:], *rows[:, :-1]]) - np.eye(2 * len(rows))
    assert np.abs(correlations).max() < 4.5 / N**0.5


def test_runs_in_one_call_draw_what_single_runs_do():
    states = [{"x": torch.zeros(5)} for _ in range(2)]
    for together, state in enumerate(states):
        program = Engine("cpu_graph", torch.device("cpu")).compile(
            "it", lambda state, inputs: ({"x": 2 * state["x"] + torch.rand(5)}, {}), state, {}
        )
        torch.manual_seed(0)
        program.scan(9, {}, {})(0, 9) if together else [program.run() for _ in range(9)]
    assert states[0]["x"].equal(states[1]["x"])


def test_a_recomputed_pass_drops_what_the_first_dropped():
    def draw():
        y = checkpoint(F.dropout, x := torch.ones(99, requires_grad=True), use_reentrant=False)
        return torch.stack([y, torch.autograd.grad(y.sum(), x)[0]])

    y, gradient = runs(draw, "auto", count=1)[0]
    assert set(y) == {0, 2} and (y == gradient).all()


def test_draws_that_a_graph_lacks_stay_random_beside_those_that_it_has(caplog):
    drawn = runs(lambda: torch.stack([torch.rand(9), torch.distributions.Gamma(2.0, 1.0).sample((9,))]), "auto")
    assert len(np.unique(drawn)) == drawn.size and "_standard_gamma at" in caplog.text


def test_a_function_that_seeds_its_own_draws_gets_the_same_each_time():
    def draw():
        with torch.random.fork_rng():
            torch.manual_seed(3)
            return torch.rand(4)

    assert (runs(draw, "auto") == draw().numpy()).all()
