"""Worked examples and traps of CrossQ, DroQ, FlashSAC, discrete SAC, PQN, IQN, IQL, TD3+BC and RLPD."""

import logging
import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rlexp.agents.exploration import NoiseHolds
from rlexp.agents.offline import reward_factor
from rlexp.buffers.rollout import generalised_advantages
from rlexp.core.env_spaces import Spaces
from rlexp.core.normalizer import BoundedReturns
from rlexp.core.transitions import Step, Transitions
from rlexp.losses.policy import cloned_value_loss
from rlexp.losses.value import expectile_loss, soft_value
from rlexp.nets.architecture import Architecture
from rlexp.nets.batch_renorm import BatchRenorm
from rlexp.nets.q_network import ImplicitQNetwork
from rlexp.nets.residual import ResidualActor, with_fixed_norms
from tests.support.masked_envs import masked
from tests.support.parts import advance, plan_of, state_of, trainer_of
from tests.support.running import rows, small, train

BOXES = Spaces(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)))
tensor = torch.tensor


@pytest.mark.parametrize(("warmup_steps", "expected"), [(0, [-0.70693, 0.70693]), (-1, [0.99875, 2.99725])])
def test_batch_renormalisation_in_its_warm_up_and_past_it(warmup_steps, expected):
    layer = BatchRenorm(1, 0.01, 1e-3, warmup_steps)
    assert layer(tensor([[1.0], [3.0]])).ravel().tolist() == pytest.approx(expected, abs=1e-5)
    assert (layer.ra_mean.item(), layer.ra_var.item(), layer.steps.item()) == pytest.approx((0.02, 1.01, 1))


def test_a_dead_unit_has_a_finite_gradient_under_renormalisation():
    x = torch.zeros(4, 1, requires_grad=True)
    (BatchRenorm(1, 0.01, 1e-3, -1)(x) * torch.arange(4.0)[:, None]).sum().backward()
    assert x.grad.isfinite().all()


def calls_of(trainer, network, steps):
    """The mode, the rows and whether gradients were on, each time the first critic or the actor's body ran."""
    module, seen = trainer.agent.learner.networks[network].module, []
    advance(trainer, 10)
    (module.q[0] if network == "critic" else module.body).register_forward_hook(
        lambda layer, given, _: seen.append((layer.training, len(given[0]), torch.is_grad_enabled()))
    )
    advance(trainer, steps)
    return [call for call in seen if call[1] > 2]  # and not those that act


@pytest.mark.parametrize(
    ("algo", "network", "expected"),
    [
        ("crossq", "critic", [(True, 32, True)] * 3 + [(False, 16, True)]),
        ("crossq", "actor", [(False, 16, False)] * 3 + [(True, 16, True)]),
        ("flash_sac", "critic", [(False, 16, True), (True, 32, False), (True, 32, True)]),
        ("flash_sac", "actor", [(True, 32, True), (False, 16, False)]),
        ("droq", "critic", [(True, 16, False), (True, 16, True)] * 3 + [(True, 16, True)]),
        ("redq", "critic", [(False, 16, False), (True, 16, True)] * 3 + [(True, 16, True)]),
    ],
)
def test_each_pass_is_in_the_mode_that_its_paper_says(algo, network, expected):
    trainer = trainer_of(*small(algo), "engine=eager", "algo.gradient_steps=1")
    assert calls_of(trainer, network, 1 if algo == "flash_sac" else 3) == expected


def test_droq_drops_and_normalises_in_the_critics_alone():
    learner = plan_of("algo=droq", "env=Pendulum").make_learner(BOXES)
    assert [type(layer) for layer in learner.critic.module.q[0][:4]] == [nn.Linear, nn.Dropout, nn.LayerNorm, nn.ReLU]
    assert {type(layer) for layer in learner.actor.module.body} == {nn.Linear, nn.ReLU}


@pytest.mark.parametrize(
    ("gamma", "rewards", "ended", "returns", "divisor"),
    [
        (0.99, [1, 2, 3], [0, 0, 0], 5.9601, 2.038),
        (0.5, [1, 1, 1], [0, 0, 0], 1.75, 0.35),
        (0.5, [4, 4], [0, 1], 4, 0.8),
    ],
)
def test_rewards_are_scaled_by_the_spread_or_the_largest_return(gamma, rewards, ended, returns, divisor):
    scaler = BoundedReturns(1, gamma, 5.0)
    for reward, end in zip(rewards, ended, strict=True):
        scaler.see(Step(None, np.array([reward]), None, np.zeros(1), np.array([end]), None, [], []))
    assert (scaler.returns.item(), 1 / scaler.scale) == pytest.approx((returns, divisor), rel=1e-3)
    assert scaler(np.array([100 * divisor])).item() == pytest.approx(100, rel=1e-3)


def test_a_collector_scales_rewards_as_the_host_would():
    trainer = trainer_of(*small("flash_sac"), "env.vector=tensor", "engine=eager", "algo.learning_starts=1000")
    advance(trainer, 30)
    trainer.agent.collector.update_host()
    stored, host = trainer.agent.buffer.columns, BoundedReturns(2, 0.99, 5.0)
    for i in range(0, 60, 2):
        reward, terminated, truncated = (stored[name][i : i + 2] for name in ("reward", "terminated", "truncated"))
        host.see(Step(None, reward, None, terminated, truncated, None, [], []))
    assert trainer.agent.collector.state["reward_scale"].item() == pytest.approx(host.scale, rel=1e-6)
    np.testing.assert_allclose(trainer.agent.reward_normalizer.returns, host.returns, rtol=1e-6)


def test_weights_are_projected_by_rows_and_a_scale_together_with_its_shift():
    network = nn.Sequential(nn.Linear(2, 1), nn.BatchNorm1d(2), nn.RMSNorm(2))
    given = {"0.weight": [[3.0, 4]], "0.bias": [7.0], "1.weight": [1.0, 2], "1.bias": [2.0, 0], "2.weight": [0.0, 3]}
    projected = with_fixed_norms(network, {name: tensor(values) for name, values in given.items()})
    found = torch.cat([values.ravel() for values in projected.values()]).tolist()
    assert found == pytest.approx([0.6, 0.8, 7, 0.47140, 0.94281, 0.94281, 0, 0, 2**0.5], abs=1e-5)


def test_flash_sac_keeps_its_norms_as_it_learns_and_leaves_the_target_unprojected():
    trainer = trainer_of(*small("flash_sac"), "algo.learning_rate=0.3", "algo.tau=0.5", "engine=eager")
    learner, state = trainer.agent.learner, trainer.agent.updater.state

    def row_norms(name):
        return torch.cat([x.norm(dim=1) for x in learner.parts[name].split(state[name]).values() if x.ndim == 2])

    for steps in (0, 14):
        advance(trainer, steps)
        for name in ("actor", "critic"):
            torch.testing.assert_close(row_norms(name), torch.ones_like(row_norms(name)))
    assert row_norms("critic_target").mean() < 0.99


def test_flash_sacs_constants():
    actor = ResidualActor(BOXES, Architecture(net_arch=[4])).eval()
    nn.init.zeros_(actor.log_std.weight)
    assert actor._gaussian(torch.zeros(1, 3)).log_std.exp().tolist() == [pytest.approx([0.018316] * 2, rel=1e-4)]
    learner = plan_of("algo=flash_sac", "env=Pendulum", "algo.net_arch=[4]").make_learner(BOXES)
    assert learner.target_entropy == pytest.approx(math.log(2 * math.pi * math.e * 0.15**2), rel=1e-4)
    assert learner.schedules["critic_learning_rate"](0.75) == pytest.approx(2.7803e-4, rel=1e-4)
    assert learner.schedules["learning_rate"](0.0) == pytest.approx(2.25e-4)


def test_noise_is_held_for_lengths_that_follow_a_power_law():
    holds = NoiseHolds(16, seed=0)
    assert (holds.chances[0], holds.chances @ np.arange(1, 17)) == pytest.approx((0.63118, 2.13383), rel=1e-5)
    lengths = np.diff(np.flatnonzero([holds.redraws_at(step) for step in range(40_000)]))
    assert lengths.max() == 16 and lengths.mean() == pytest.approx(2.13383, rel=0.03)


@pytest.mark.parametrize("vector", ["sync", "tensor"])
def test_the_agent_holds_its_noise_for_those_lengths(vector):
    trainer = trainer_of(
        *small("flash_sac"), f"env.vector={vector}", "engine=eager", "algo.warmup_steps=0", "algo.learning_starts=999"
    )
    agent, held = trainer.agent, []
    for _ in range(40):
        advance(trainer, 1)
        held.append(np.array(agent._held_noise if vector == "sync" else agent.collector.state["held_noise"].tolist()))
    changed = (np.diff(held, axis=0) != 0).all((1, 2)).tolist()
    assert changed == [NoiseHolds(16, seed=0).redraws_at(step) for step in range(1, 40)] and not all(changed)


def test_discrete_sac_sums_over_the_actions():
    value = soft_value(tensor([[1.0, 2.0]]), tensor([[0.25, 0.75]]).log(), 0.2)
    assert 1 + 0.9 * value.item() == pytest.approx(2.67622, rel=1e-5)


def test_discrete_sac_aims_at_the_entropy_of_the_allowed_actions():
    """A fresh policy is all but uniform over those, so with a share of 1 nothing is lacking."""
    words = ["algo.target_entropy_scale=1", "algo.learning_rate=0", f"algo.ent_coef=auto_{math.e}", "engine=eager"]
    trainer = trainer_of(*small("discrete_sac"), *masked(), *words)
    advance(trainer, 14)
    metrics = trainer.metrics()
    assert (
        abs(metrics["train/ent_coef_loss"]) < 1e-3
        and 0 < metrics["train/entropy"] < math.log(trainer.agent.learner.n_actions) - 0.1
    )


@pytest.mark.parametrize(
    ("truncated", "next_value", "expected"), [(0, [2, 3, 4], [3.439, 3.42, 4.6]), (1, [2, 5, 4], [3.925, 4.5, 4.6])]
)
def test_pqns_lambda_returns(truncated, next_value, expected):
    given = {"reward": [1, 0, 1], "value": [7, 2, 3], "next_value": next_value, "truncated": [0, truncated, 0]}
    columns = {name: tensor(x, dtype=torch.float32)[:, None] for name, x in (given | {"terminated": [0] * 3}).items()}
    assert (generalised_advantages(columns, 0.9, 0.5) + columns["value"]).ravel().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("vector", ["sync", "tensor"])
@pytest.mark.parametrize("epsilon", [0.01, 1.0])
def test_pqn_acts_epsilon_greedily_and_values_a_state_by_its_best_action(vector, epsilon):
    words = [f"algo.exploration_{end}_eps={epsilon}" for end in ("initial", "final")]
    trainer = trainer_of(
        *small("pqn"),
        *words,
        f"env.vector={vector}",
        "algo.n_steps=100",
        "algo.learning_rate=0",
        "algo.batch_size=200",
        "engine=eager",
    )
    advance(trainer, 100)
    table, network = trainer.agent._table.columns, trainer.agent.network
    values = network.eval.outputs(trainer.agent.updater.state, tensor(table["obs"])).squeeze(2).numpy()
    np.testing.assert_allclose(table["value"], values.max(1), atol=1e-6)
    assert (table["action"].ravel() != values.argmax(1)).mean() == pytest.approx(epsilon / 2, abs=0.1)
    assert trainer.metrics()["rollout/exploration_rate"] == epsilon


@pytest.mark.parametrize("net_arch", [[], [8], [8, 6]])
def test_iqn_answers_each_row_at_its_own_levels_and_at_midpoints_without_any(net_arch):
    network = ImplicitQNetwork(
        Spaces(BOXES.observation.space, spaces.Discrete(3)), Architecture(net_arch), atoms=2, dueling=True
    )
    obs = torch.ones(2, 3)
    outputs = network.outputs(obs, tensor([[0.25, 0.75], [0.75, 0.25]]))
    torch.testing.assert_close(outputs[0], outputs[1].flip(1))
    torch.testing.assert_close(outputs[0], network.outputs(obs)[1])
    assert outputs.shape == (2, 3, 2) and not torch.allclose(outputs[0], outputs[1])


@pytest.mark.parametrize(("v_max", "warns"), [(0.5, True), (2.0, False)])
def test_c51_warns_once_if_returns_leave_its_range(v_max, warns, caplog):
    caplog.set_level(logging.WARNING)
    words = ["algo.gamma=0.5", "algo.v_min=0", f"algo.v_max={v_max}", "engine=eager", "log.every_steps=20", "steps=80"]
    result = train(*small("c51"), *words)
    assert (rows(result.folder)[-1]["train/out_of_range"] > 0) == warns
    assert (result.folder / "run.log").read_text().count("Returns leave the range") == warns


def test_iql_takes_an_expectile_and_caps_its_weights():
    assert expectile_loss(tensor([1.0, -2.0]), 0.7).mean().item() == pytest.approx(0.95)
    learner = plan_of(*small("iql")).make_learner(BOXES)
    assert learner.weights(tensor([1.0, -2.0, 1e3])).tolist() == pytest.approx([20.0855, 0.0024788, 100], rel=1e-4)


def test_iql_scales_rewards_by_the_span_of_the_data_sets_returns():
    data = Transitions(reward=np.array([1.0, 2, -7, 0]), episode_id=np.array([-5, -5, -2, -9]))
    assert (reward_factor(data, 1000), reward_factor(data, None), reward_factor(data.select(slice(2)), 1000)) == (
        100,
        1,
        1,
    )
    assert reward_factor(Transitions(reward=np.array([-200, -200.001]), episode_id=np.array([0, 1])), 1000) == 1
    agent = trainer_of(*small("iql"), "engine=eager").agent
    assert agent.updater.preprocess({"reward": tensor(1.0)}, {})["reward"] == pytest.approx(agent._reward_factor)
    assert agent._reward_factor != 1


def test_td3_bc_divides_q_by_its_own_size():
    q = tensor([2.0, 4.0], requires_grad=True)
    loss = cloned_value_loss(q, torch.full((2, 3), 0.2), 2.5)
    assert loss.item() == pytest.approx(-2.46)
    assert torch.autograd.grad(loss, q)[0].tolist() == pytest.approx([-2.5 / 6] * 2)


@pytest.mark.parametrize("n_step", [1, 3])
def test_rlpd_draws_half_of_each_batch_from_a_data_set_that_is_never_overwritten(n_step):
    trainer = trainer_of(
        *small("rlpd"), "buffer.capacity=8", f"buffer.n_step={n_step}", "engine=eager", "algo.learning_starts=999"
    )
    source = trainer.agent._source
    recorded = {tuple(row) for row in source.dataset.columns["obs"].tolist()}

    def from_the_data_set():
        return [tuple(row) in recorded for row in source.sample(source.draw(16))["obs"].tolist()]

    assert all(from_the_data_set())
    advance(trainer, 20)
    assert from_the_data_set() == [False] * 8 + [True] * 8


def test_a_share_that_rounds_to_nothing_still_gives_the_data_set_a_row():
    advance(trainer := trainer_of(*small("rlpd"), "engine=eager", "algo.pretrain.batch_share=0.01"), 5)
    assert (trainer.agent._source.draw(16)["dataset_index"] >= 0).sum() == 1


def test_rlpd_may_leave_the_entropy_out_of_its_target():
    critics = []
    for words in (["algo.backup_entropy=false", "algo.ent_coef=5"], ["algo.ent_coef=0"], ["algo.ent_coef=5"]):
        pretraining = ["algo.pretrain.clone_updates=0", "algo.pretrain.offline_updates=2", "engine=eager"]
        advance(trainer := trainer_of(*small("rlpd"), *pretraining, *words), 0)
        critics.append(state_of(trainer)["critic"])
    assert np.array_equal(critics[0], critics[1]) and not np.array_equal(critics[0], critics[2])
