"""The update rules that Stable-Baselines3 has no counterpart of."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlexp.core.task import Spaces
from rlexp.core.transitions import RolloutBatch
from tests.support.parts import advance, loop_of, plan_of, replay_batch, state_of
from tests.support.probes import probe
from tests.support.running import small


def test_later_rows_of_a_table_update_see_earlier_ones():
    plan = plan_of("algo=q_table", "env=Taxi", "algo.initial_value=0")
    learner = plan.make_learner(Spaces(spaces.Discrete(2), spaces.Discrete(2)))
    state = learner.initial_state(torch.device("cpu"))
    batch = replay_batch([4.0, 0.0], [1.0, 0.0], obs=[1, 0], next_obs=[0, 1], action=[1, 0])
    update = learner.update(state, batch, {"learning_rate": torch.tensor(0.5)}, "update")
    assert update.state["q"].tolist() == [0.5, 0, 0, 2]
    assert update.metrics["td_error"].item() == 2.5


def test_a_table_learns_from_each_fresh_row_once():
    loop = loop_of("algo=q_table", *probe("TwoSteps"), "algo.learning_rate=1", "algo.gamma=0.5")
    advance(loop, 12)
    assert (loop.agent.rows_per_update, loop.facts()["updates"]) == (40, 3)  # 32, rounded up to 10 environments
    assert loop.agent.buffer.draw(40)["index"].tolist() == list(range(80, 120))
    assert state_of(loop)["q"].reshape(3, 2).max(1).tolist() == [1.5, 1, 1]


def test_td3_blends_each_target_at_its_own_rate_and_only_with_the_actor():
    loop = loop_of(*small("td3"), "algo.tau=0.5", "algo.value_tau=0.25", "engine=eager")
    advance(loop, 10)
    start = state_of(loop)
    advance(loop, 1)
    delayed = state_of(loop)
    assert [
        name for name in ("actor", "critic", "actor_target", "critic_target") if (delayed[name] != start[name]).any()
    ] == ["critic"]
    assert "train/actor_loss" not in loop.metrics()
    advance(loop, 1)
    after = state_of(loop)
    for name, tau in (("actor", 0.5), ("critic", 0.25)):
        np.testing.assert_allclose(after[f"{name}_target"], (1 - tau) * start[name] + tau * after[name], atol=1e-7)


def test_sac_counts_its_target_interval_over_the_whole_run():
    loop = loop_of(*small("sac"), "algo.target_update_interval=3", "engine=eager")
    advance(loop, 10)
    moved = []
    for _ in range(7):
        before = state_of(loop)["critic_target"]
        advance(loop, 1)
        moved.append(bool((state_of(loop)["critic_target"] != before).any()))
    assert moved == [True, False, False, True, False, False, True]


def test_the_critics_may_have_a_rate_of_their_own():
    loop = loop_of(*small("sac"), "algo.critic_learning_rate=0")
    before = state_of(loop)
    advance(loop, 15)
    after = state_of(loop)
    assert (after["critic"] == before["critic"]).all() and (after["actor"] != before["actor"]).any()


@pytest.mark.parametrize("baseline", [False, True])
def test_reinforce_weights_by_the_reward_to_go(baseline):
    sizes = ["algo.n_steps=3", "env.n_envs=1", "algo.gamma=0.5", f"algo.baseline={baseline}", "algo.learning_rate=0"]
    loop = loop_of("algo=reinforce", *probe("TwoSteps"), *sizes)
    advance(loop, 3)
    rows = loop.agent._table.columns
    value = rows["value"]
    assert value.any() == baseline
    # The third step is cut off by the rollout's end, and completed with V(s′) only if there is a V.
    np.testing.assert_allclose(rows["returns"], [1.5, 1, 1 + 0.5 * value[1]], rtol=1e-6)
    np.testing.assert_allclose(rows["advantage"], rows["returns"] - value, atol=1e-6)
    assert loop.metrics()["train/policy_loss"] == pytest.approx(-(rows["advantage"] * rows["log_prob"]).mean())


@pytest.mark.parametrize("env", ["CartPole", "Pendulum"])
def test_ppg_takes_its_snapshot_after_the_policy_phase(env):
    overrides = [
        "algo.aux_batch_size=null",
        "algo.n_aux_epochs=1",
        "algo.learning_rate=0.01",
        "algo.aux_learning_rate=0.002",
    ]
    loop = loop_of(*small("ppg"), f"env={env}", *overrides)
    advance(loop, 35)
    assert not any("aux" in key and "loss" in key for key in loop.metrics())
    advance(loop, 1)
    metrics = loop.metrics()
    assert metrics["train/aux_kl_loss"] == pytest.approx(0, abs=1e-6)
    assert (metrics["train/n_updates"], metrics["train/n_aux_updates"], metrics["train/aux_learning_rate"]) == (
        12,
        1,
        0.002,
    )
    state = state_of(loop)
    assert (state["aux_optimizer.step"], state["actor_optimizer.step"]) == (1, 12)
    assert loop.agent.state_dict()["kept"] == []


def test_ppg_auxiliary_loss_has_its_three_terms():
    learner = plan_of(*small("ppg"), "algo.net_arch=[]").make_learner(Spaces(spaces.Discrete(1), spaces.Discrete(2)))
    state = {name: torch.zeros_like(value).requires_grad_() for name, value in learner.initial_state("cpu").items()}
    learner.critic.views({"critic": state["critic"].detach()})["head.bias"].fill_(1.0)
    blank = dict.fromkeys(("value", "log_prob", "advantage"), torch.zeros(1))
    snapshot = {"snapshot": torch.tensor([[0.25, 0.75]]).log()}
    batch = RolloutBatch(
        obs=torch.zeros(1, 1), action=torch.zeros(1, 1), returns=torch.tensor([4.0]), extras=snapshot, **blank
    )
    metrics = learner.update(state, batch, {"aux_learning_rate": torch.tensor(0.1)}, "auxiliary").metrics
    expected = {"aux_value_loss": 8, "aux_true_value_loss": 4.5, "aux_kl_loss": 0.25 * np.log(0.5) + 0.75 * np.log(1.5)}
    assert {name: value.item() for name, value in metrics.items()} == pytest.approx(expected, abs=1e-6)


def test_ppg_may_make_more_passes_for_the_value():
    loop = loop_of(*small("ppg"), "algo.n_epochs=1", "algo.n_value_epochs=3")
    advance(loop, 12)
    state = state_of(loop)
    assert (state["actor_optimizer.step"], state["critic_optimizer.step"]) == (2, 6)


def test_ppg_warns_if_the_run_ends_before_an_auxiliary_phase(caplog):
    loop_of(*small("ppg"), "steps=50")
    assert "first auxiliary phase comes at step 72" in caplog.text
