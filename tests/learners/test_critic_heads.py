"""Worked examples for each kind of critic."""

import pytest
import torch

from rlexp.core.errors import RequestError
from rlexp.learners.critic_heads import CategoricalCritics, QuantileCritics, ScalarCritics, SoftBackup
from rlexp.losses.distributional import project, quantile_huber_loss
from tests.support.parts import advance, trainer_of
from tests.support.running import small, train


def rows(*values):
    return [torch.tensor([value], dtype=torch.float32) for value in values]


BACKUP = SoftBackup(*rows(1.0, 0.9, -0.2))


def test_tqc_cuts_the_pool_and_not_each_critic():
    head = QuantileCritics(n_quantiles=2, top_quantiles_to_drop_per_net=1)
    assert BACKUP.of(*rows([1, 2])).tolist() == [pytest.approx([2.08, 2.98])]
    for following in (rows([1, 4], [2, 3]), rows([2, 1], [4, 3])):
        assert head.fit(rows([2, 3], [2, 3]), following, BACKUP, {})[0].item() == pytest.approx(0.056675, rel=1e-4)
    assert head.judge(rows(1, 4)).item() == 2.5


def test_redq_takes_the_least_of_those_drawn_and_trains_them_all():
    head, lots = ScalarCritics(n_target_critics=2, actor_maximises="mean"), {"lots": torch.tensor([0.9, 0.5, 0.1])}
    loss, error = head.fit(rows(3.88, 3.88, 5.88), rows(1, 3, 4), BACKUP, lots)
    assert (loss.item(), error.item()) == pytest.approx((2.0, 2 / 3), rel=1e-5)
    assert head.judge(rows(1, 3, 5)).item() == 3
    assert head.noise(3)["lots"].shape == (3,) and head.noise(2) == {}


def test_categorical_critics_take_the_whole_distribution_with_the_smaller_mean():
    backup, grid = SoftBackup(*rows(0.5, 0.9, -0.1)), torch.tensor([-1.0, 0.0, 1.0])
    lower, higher, predicted = rows([0.2, 0.5, 0.3], [0.3, 0.1, 0.6], [0.25, 0.25, 0.5])
    assert project(lower, backup.of(grid[None]), grid).tolist() == [pytest.approx([0.062, 0.343, 0.595], rel=1e-5)]
    for following in ([lower.log(), higher.log()], [higher.log(), lower.log()]):
        loss, _ = CategoricalCritics(3, 1.0).fit([predicted.log()] * 2, following, backup, {})
        assert loss.item() == pytest.approx(0.97387, rel=1e-4)


def test_iqn_weighs_each_quantile_by_its_drawn_level():
    assert quantile_huber_loss(*rows([1, 2], [1.5, 4], [0.2, 0.9])).item() == pytest.approx(0.94375)


@pytest.mark.parametrize(
    ("algo", "words", "named"),
    [
        ("redq", "algo.n_target_critics=4", "at most algo.n_critics"),
        ("tqc", "algo.top_quantiles_to_drop_per_net=8", "below algo.n_quantiles"),
        ("flash_sac", "algo.net_arch=[8,4]", "residual block"),
        ("flash_sac", "env.normalize_reward=true", "scales the rewards already"),
        ("flash_sac", "algo.memory=gru", "does not take algo.memory"),
        ("crossq", "algo.batch_size=1", "needs two rows"),
        ("iqn", "algo.noisy=true", "no noisy layers"),
        ("rlpd", "buffer=prioritized", "cannot go with priorities"),
        ("rlpd", "dataset=null", "Add dataset="),
        ("droq", "algo.layer_norm=[critic]", "some of pi, vf and qf"),
        ("ppo", "+algo.exploration_final_eps=0.1", "its policy's own samples"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(algo, words, named):
    with pytest.raises(RequestError, match=named):
        trainer_of(*small(algo), "engine=eager", words)


@pytest.mark.parametrize("algo", ["tqc", "crossq", "flash_sac", "droq"])
@pytest.mark.parametrize("buffer", ["buffer=prioritized buffer.n_step=3", "env=PointReach buffer=her"])
@pytest.mark.one_in(2)
def test_they_take_each_kind_of_replay(algo, buffer):
    trainer = trainer_of(*small(algo), *buffer.split(), "env.max_episode_steps=5", "engine=eager")
    advance(trainer, 14)
    assert trainer.metrics()["train/critic_loss"] > 0


@pytest.mark.parametrize(("algo", "head"), [("sac", "categorical"), ("crossq", "quantile")])
def test_a_kind_of_critic_goes_with_other_learners(algo, head):
    trainer = trainer_of(*small(algo), f"algo/critics={head}", "engine=eager")
    advance(trainer, 14)
    assert trainer.metrics()["train/critic_loss"] > 0
    assert trainer.agent.learner.critic.module.q[0][-1].out_features > 1


@pytest.mark.parametrize("algo", ["sac", "tqc", "redq", "droq", "crossq"])
@pytest.mark.parametrize("critics", ["scalar", "subset", "quantile", "categorical"])
def test_any_kind_of_critic_goes_with_any_variant(algo, critics):
    words = [f"algo={algo}", "env=Pendulum", f"algo/critics={critics}", "algo.net_arch=[8]", "algo.batch_size=8"]
    assert train(*words, "algo.learning_starts=8", "steps=9", "engine=eager").updates > 0
