"""Losses on rows small enough to work on paper. γ is 0.5."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from rlexp.losses.distributional import cross_entropy, project, quantile_huber_loss
from rlexp.losses.policy import clipped_surrogate, clipped_value_loss, normalise
from rlexp.losses.value import clipped_loss, error, huber, regularised_loss, scaled_log_policy, smallest, soft_target


def close(actual, expected):
    return actual.tolist() == pytest.approx(expected, abs=2e-6)


NEXT_VALUE = tensor([2.0, 2, 0, 0, 4, 2])
DISCOUNT = tensor([0.5, 0.5, 0.5, 0.5, 0, 0.5])
TARGET = 1 + DISCOUNT * NEXT_VALUE


@pytest.mark.parametrize(
    ("loss", "values", "slopes"),
    [
        (lambda q: clipped_loss(q, TARGET, NEXT_VALUE, DISCOUNT), [6.25, 4.5, 7, 2, 7, 5], [3, 1, 5, 2, 5, -2]),
        (lambda q: regularised_loss(q, TARGET, 0.1), [2.6, 0.5, 4.3, 0.4, 4.3, 1.1], [3.1, 1.1, 4.1, 1.1, 4.1, -1.9]),
        (lambda q: huber(error(q, TARGET)), [1, 0.125, 1.5, 0.125, 1.5, 0.5], [1, 0.5, 1, 0.5, 1, -1]),
    ],
    ids=["clipped", "regularised", "huber"],
)
def test_scalar_losses_and_their_slopes(loss, values, slopes):
    q = tensor([3.5, 2.5, 3, 1.5, 3, 1], requires_grad=True)
    rows = loss(q)
    assert close(rows, values)
    assert close(torch.autograd.grad(rows.sum(), q)[0], slopes)


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(AssertionError, match="against"):
        error(torch.zeros(3), torch.zeros(3, 1))


def test_a_target_carries_no_gradient():
    assert not error(torch.zeros(2), torch.zeros(2, requires_grad=True)).requires_grad


def test_smallest_of_three_critics():
    assert close(smallest([tensor([1.0, 5, 9]), tensor([2.0, 4, 9]), tensor([3.0, 6, 7])]), [1, 4, 7])


def test_sac_keeps_the_entropy_inside_the_bracket():
    assert close(soft_target(tensor(1.0), tensor([0.5, 0]), tensor(2.0), tensor(-1.5), 0.2), [2.15, 1])


def test_a_peaked_soft_policy_does_not_overflow():
    assert close(scaled_log_policy(tensor([[1000.0, 0]]), 0.03)[0], [0, -1000])


def test_quantile_loss_and_its_gradient():
    quantiles = tensor([[0.0, 1]], requires_grad=True)
    loss = quantile_huber_loss(quantiles, tensor([[0.5, 3]]))
    assert close(loss, [0.90625])
    assert close(torch.autograd.grad(loss.sum(), quantiles)[0][0], [-0.1875, -0.3125])
    assert close(quantile_huber_loss(quantiles, tensor([[1.0, 1]])), [0.125])


@pytest.mark.parametrize(
    ("reward", "discount", "expected"), [(0.5, 0.5, [0, 0.35, 0.65]), (0, 0, [0, 1, 0]), (5, 0, [0, 0, 1])]
)
def test_categorical_projection(reward, discount, expected):
    grid = tensor([-1.0, 0, 1])
    assert close(project(tensor([[0.2, 0.3, 0.5]]), (reward + discount * grid)[None], grid)[0], expected)


def test_categorical_loss():
    assert close(cross_entropy(tensor([[0.25, 0.25, 0.5]]).log(), tensor([[0, 0.35, 0.65]])), [0.935749])


@given(st.floats(-30, 30) | st.integers(-30, 30), st.sampled_from([0, 0.5, 0.99, 1]), st.integers(2, 51))
def test_a_projection_keeps_all_the_probability_and_the_clipped_mean(reward, discount, n):
    grid, probabilities = torch.linspace(-10, 10, n), torch.linspace(1, 2, n).softmax(0)[None]
    atoms = (reward + discount * grid)[None]
    projected = project(probabilities, atoms, grid)
    assert projected.sum().item() == pytest.approx(1, abs=1e-5)
    assert (projected * grid).sum().item() == pytest.approx(
        (probabilities * atoms.clamp(-10, 10)).sum().item(), abs=1e-4
    )


def test_ppo_objective():
    log_ratio = tensor([1.5, 0.5, 1.1, 0.5]).log().requires_grad_()
    loss, diagnostics = clipped_surrogate(log_ratio, tensor([1.0, 1, -1, -2]), tensor(0.2))
    assert close(torch.stack([loss, diagnostics["clip_fraction"], diagnostics["approx_kl"]]), [0.25, 0.75, 0.121380])
    assert close(torch.autograd.grad(loss, log_ratio)[0], [0, -0.125, 0.275, 0])


def test_a_clipped_value_moves_no_further_than_its_range():
    value, old, returns = tensor([3.0, 1.25]), tensor([1.0, 1]), tensor([2.0, 2])
    assert close(clipped_value_loss(value, old, returns, tensor(0.5)), (0.25 + 0.5625) / 2)
    assert close(clipped_value_loss(value, old, returns, None), (1 + 0.5625) / 2)


def test_advantages_are_normalised_unless_there_is_one():
    assert close(normalise(tensor([1.0, 2, 3])), [-1, 0, 1])
    assert close(normalise(tensor([4.0])), [4])
