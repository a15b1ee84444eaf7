"""The update rules that Stable-Baselines3 has no counterpart of."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlexp.core.env_spaces import Spaces
from rlexp.core.transitions import RolloutBatch
from tests.support.parts import advance, plan_of, replay_batch, state_of, trainer_of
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
    trainer = trainer_of("algo=q_table", *probe("TwoSteps"), "algo.learning_rate=1", "algo.gamma=0.5")
    advance(trainer, 12)
    assert (trainer.agent.rows_per_update, trainer.facts()["updates"]) == (40, 3)  # 32, rounded up to 10 environments
    assert trainer.agent.buffer.draw(40)["index"].tolist() == list(range(80, 120))
    assert state_of(trainer)["q"].reshape(3, 2).max(1).tolist() == [1.5, 1, 1]


def test_td3_blends_each_target_at_its_own_rate_and_only_with_the_actor():
    trainer = trainer_of(*small("td3"), "algo.tau=0.5", "algo.value_tau=0.25", "engine=eager")
    advance(trainer, 10)
    start = state_of(trainer)
    advance(trainer, 1)
    delayed = state_of(trainer)
    assert [
        name for name in ("actor", "critic", "actor_target", "critic_target") if (delayed[name] != start[name]).any()
    ] == ["critic"]
    assert "train/actor_loss" not in trainer.metrics()
    advance(trainer, 1)
    after = state_of(trainer)
    for name, tau in (("actor", 0.5), ("critic", 0.25)):
        np.testing.assert_allclose(after[f"{name}_target"], (1 - tau) * start[name] + tau * after[name], atol=1e-7)


def test_sac_counts_its_target_interval_over_the_whole_run():
    trainer = trainer_of(*small("sac"), "algo.target_update_interval=3", "engine=eager")
    advance(trainer, 10)
    moved = []
    for _ in range(7):
        before = state_of(trainer)["critic_target"]
        advance(trainer, 1)
        moved.append(bool((state_of(trainer)["critic_target"] != before).any()))
    assert moved == [True, False, False, True, False, False, True]


def test_the_critics_may_have_a_rate_of_their_own():
    trainer = trainer_of(*small("sac"), "algo.critic_learning_rate=0")
    before = state_of(trainer)
    advance(trainer, 15)
    after = state_of(trainer)
    assert (after["critic"] == before["critic"]).all() and (after["actor"] != before["actor"]).any()


@pytest.mark.parametrize("baseline", [False, True])
def test_reinforce_weights_by_the_reward_to_go(baseline):
    sizes = ["algo.n_steps=3", "env.n_envs=1", "algo.gamma=0.5", f"algo.baseline={baseline}", "algo.learning_rate=0"]
    trainer = trainer_of("algo=reinforce", *probe("TwoSteps"), *sizes)
    advance(trainer, 3)
    rows = trainer.agent._table.columns
    value = rows["value"]
    assert value.any() == baseline
    # The third step is cut off by the rollout's end, and completed with V(s′) only if there is a V.
    np.testing.assert_allclose(rows["returns"], [1.5, 1, 1 + 0.5 * value[1]], rtol=1e-6)
    np.testing.assert_allclose(rows["advantage"], rows["returns"] - value, atol=1e-6)
    assert trainer.metrics()["train/policy_loss"] == pytest.approx(-(rows["advantage"] * rows["log_prob"]).mean())


@pytest.mark.parametrize("env", ["CartPole", "Pendulum"])
def test_ppg_takes_its_snapshot_after_the_policy_phase(env):
    overrides = [
        "algo.aux_batch_size=null",
        "algo.n_aux_epochs=1",
        "algo.learning_rate=0.01",
        "algo.aux_learning_rate=0.002",
    ]
    trainer = trainer_of(*small("ppg"), f"env={env}", *overrides)
    advance(trainer, 35)
    assert not any("aux" in key and "loss" in key for key in trainer.metrics())
    advance(trainer, 1)
    metrics = trainer.metrics()
    assert metrics["train/aux_kl_loss"] == pytest.approx(0, abs=1e-6)
    assert (metrics["train/n_updates"], metrics["train/n_aux_updates"], metrics["train/aux_learning_rate"]) == (
        12,
        1,
        0.002,
    )
    state = state_of(trainer)
    assert (state["aux_optimizer.step"], state["actor_optimizer.step"]) == (1, 12)
    assert trainer.agent.state_dict()["kept"] == []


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
    trainer = trainer_of(*small("ppg"), "algo.n_epochs=1", "algo.n_value_epochs=3")
    advance(trainer, 12)
    state = state_of(trainer)
    assert (state["actor_optimizer.step"], state["critic_optimizer.step"]) == (2, 6)


def test_ppg_warns_if_the_run_ends_before_an_auxiliary_phase(caplog):
    trainer_of(*small("ppg"), "steps=50")
    assert "first auxiliary phase comes at step 72" in caplog.text
