"""The whole DQN update on a network that is a table, so that each target can be worked on paper."""

import itertools
import math

import pytest
import torch
from gymnasium import spaces

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.learners.dqn import AverageReward
from tests.support.parts import advance, plan_of, replay_batch, trainer_of
from tests.support.running import small

LN3 = math.log(3)


class Table:
    """Two states, 0 for s and 1 for s′. `trained` and `target` are [state][action], or [state][action][atom]."""

    def __init__(self, *overrides, trained, target=None):
        plan = plan_of("algo=dqn", "env=CartPole", "algo.net_arch=[]", "algo.gamma=0.5", *overrides)
        self.learner = plan.make_learner(Spaces(spaces.Discrete(2), spaces.Discrete(2)))
        self.state = self.learner.initial_state(torch.device("cpu"))
        for network, values in ((self.learner.q, trained), (self.learner.q_target, target or trained)):
            views = network.views(self.state)
            views["head.weight"].copy_(torch.tensor(values).reshape(2, -1).T)
            views["head.bias"].zero_()

    def update(self, reward=1.0, **row):
        state = self.state | {"q": self.state["q"].detach().requires_grad_()}
        batch = replay_batch([reward], next_obs=[1], **row)
        return self.learner.update(state, batch, {"learning_rate": torch.tensor(0.1)}, "update")

    def loss(self, **row):
        return self.update(**row).metrics["loss"].item()

    def target(self, **row):
        """y, read off the error of a trained value of 0."""
        return self.update(**row).metrics["td_error_abs"].item()


ZERO = [[0, 0], [0, 0]]


def test_max_and_double_targets():
    values = {"trained": [[0, 0], [5, 1]], "target": [[0, 0], [2, 4]]}
    assert Table(**values).target() == 3
    assert Table("algo=double_dqn", **values).target() == 2
    assert Table(**values).target(terminated=1.0) == 1


def test_sarsa_uses_the_action_that_was_taken():
    table = Table("algo=sarsa", trained=ZERO, target=[[0, 0], [2, 4]])
    assert [table.target(next_action=[action]) for action in (0, 1)] == [2, 3]


@pytest.mark.parametrize(
    ("temperature", "following", "expected"),
    [(1, [0, LN3], 1.693147), (0.03, [1, 1], 1.510397), (0.03, [1000, 0], 501)],
)
def test_soft_targets(temperature, following, expected):
    table = Table(
        "algo=soft_dqn", f"algo.bootstrap.temperature={temperature}", trained=ZERO, target=[[0, 0], following]
    )
    assert table.target() == pytest.approx(expected, abs=1e-6)
    assert table.target(terminated=1.0) == 1


def test_soft_loss():
    table = Table("algo=soft_dqn", "algo.bootstrap.temperature=1", trained=[[2, 0], [0, LN3]])
    assert table.loss() == pytest.approx(0.047079, abs=1e-6)


@pytest.mark.parametrize(("action", "expected", "terminal"), [(0, 0.793147, 0.1), (1, 1.434233, 0.741086)])
def test_munchausen_targets(action, expected, terminal):
    table = Table("algo=munchausen_dqn", "algo.bootstrap.temperature=1", trained=ZERO, target=[[0, LN3], [0, LN3]])
    assert table.target(action=[action]) == pytest.approx(expected, abs=1e-6)
    assert table.target(action=[action], terminated=1.0) == pytest.approx(terminal, abs=1e-6)


def test_munchausen_at_its_default_temperature():
    assert Table("algo=munchausen_dqn", trained=ZERO, target=[[1, 1], [1, 1]]).target() == pytest.approx(1.491682)


def test_quantile_head_follows_the_action_with_the_higher_mean():
    table = Table("algo=qrdqn", "algo.n_quantiles=2", trained=[[[0, 1], [0, 0]], [[-1, 4], [-3, 5]]])
    assert (table.loss(), table.loss(terminated=1.0)) == (0.90625, 0.125)


def test_categorical_head_and_its_priority():
    logits = torch.tensor([[[0.25, 0.25, 0.5]] * 2, [[0.2, 0.3, 0.5], [0.8, 0.1, 0.1]]]).log().tolist()
    update = Table("algo=c51", "algo.n_atoms=3", "algo.v_min=-1", "algo.v_max=1", trained=logits).update(reward=0.5)
    assert update.metrics["loss"].item() == update.errors.item() == pytest.approx(0.935749, abs=1e-6)


@pytest.mark.parametrize(("algo", "expected"), [("dqn", 1), ("dqn_reg", 2.6), ("dqn_clipped", 6.25)])
def test_scalar_losses_and_a_priority_that_ignores_them(algo, expected):
    update = Table(f"algo={algo}", trained=[[3.5, 0], [2, 1]]).update()
    assert (update.metrics["loss"].item(), update.errors.item()) == pytest.approx((expected, 1.5))


def test_importance_weights_scale_the_loss_and_not_the_priority():
    table = Table(trained=[[3.5, 0], [2, 1]])
    batch = replay_batch([1.0], next_obs=[1])
    batch.weight = torch.tensor([0.25])
    state = table.state | {"q": table.state["q"].requires_grad_()}
    update = table.learner.update(state, batch, {"learning_rate": torch.tensor(0.1)}, "update")
    assert (update.metrics["loss"].item(), update.errors.item()) == (0.25, 1.5)


def test_q_difference_moves_both_values():
    table = Table("algo=qdiff_dqn", "algo.optimizer=sgd", trained=[[1, 2], [4, 3]])
    update = table.update(next_action=[1])
    assert update.metrics["loss"].item() == 0.125  # 3 − 1 against y = 2.5
    moved = table.learner.q.views(update.state)["head.weight"].T.flatten().tolist()
    assert moved == pytest.approx([0.95, 2, 4, 3.05])
    assert table.loss(next_action=[1], terminated=1.0) == 1.5  # 0 − 1 against y = 1


def test_average_reward_moves_rho_on_greedy_steps_and_then_the_target():
    table = Table("algo=avg_reward_dqn", "algo.average_reward.rate=0.1", trained=ZERO, target=[[4, 0], [3, 0]])
    table.state["rho"].fill_(0.5)
    step = {"obs": [[0]], "next_obs": [[1]], "reward": [2.0], "terminated": [0.0], "greedy": [0.0], "steps": 0.0}
    step = {name: torch.tensor(value) for name, value in step.items()}
    assert table.learner.track(table.state, step)["rho"].item() == 0.5
    table.state = table.learner.track(table.state, step | {"greedy": torch.ones(1)})
    assert table.state["rho"].item() == pytest.approx(0.55)
    assert table.target(reward=2.0) == pytest.approx(2.95)
    assert table.target(reward=2.0, terminated=1.0) == pytest.approx(2 - 0.55 + 0.5 * -0.55 / 0.5)


def settle(terminal, rewards, successors):
    """Iterate the average-reward rules on a chain with one action. A successor of None is the episode's end."""
    rule = AverageReward(gamma=0.9, rate=0.05, decay=0.5, decay_steps=200, min_rate=0.0, terminal=terminal)
    batch = replay_batch(rewards, [float(successor is None) for successor in successors], gamma=0.9)
    index = [successor or 0 for successor in successors]
    step = {"reward": batch.reward, "terminated": batch.terminated, "greedy": torch.ones(len(index))}
    x, rho = torch.zeros(len(index)), torch.tensor(0.0)
    for steps in range(1500):
        rho = rule.track(rho, step | {"steps": torch.tensor(float(steps))}, x, x[index])
        x = x + 0.5 * (rule.adjusted_reward(batch, rho) + batch.discount * x[index] - x)
    return rho.item(), x


def test_average_reward_on_two_states_that_alternate():
    rho, x = settle("absorbing", [0.0, 2.0], [1, 0])
    assert [rho, *x.tolist()] == pytest.approx([1, -0.526316, 0.526316], abs=2e-3)


def test_an_absorbing_end_keeps_the_true_values_where_zero_collapses():
    rho, x = settle("zero", [1.0] * 5, [1, 2, 3, 4, None])
    assert [rho, *x.tolist()] == pytest.approx([1, 0, 0, 0, 0, 0], abs=1e-3)
    rho, x = settle("absorbing", [1.0] * 5, [1, 2, 3, 4, None])
    assert (x + rho / 0.1).tolist() == pytest.approx([4.0951, 3.439, 2.71, 1.9, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo=dqn_reg algo/head=quantile", "Regularised loss needs a scalar Q, and QuantileHead"),
        ("algo=c51 algo/loss=clipped", "Clipped loss needs a scalar Q, and CategoricalHead"),
        ("algo=qdiff_dqn algo/head=quantile", "QDifference subtracts scalar values"),
        ("algo=qdiff_dqn algo/average_reward=tracked", "QDifference does not learn values"),
        ("algo=munchausen_dqn buffer.n_step=3", "n_step must be 1 here: Munchausen"),
        ("algo=avg_reward_dqn algo.average_reward.terminal=zero buffer.n_step=2", "n_step must be 1"),
        ("algo=avg_reward_dqn algo.gamma=1", "terminal=zero"),
        ("algo=c51 algo.v_min=5 algo.v_max=5", "must be below"),
        ("algo=dqn buffer=rollout", "learns from replay"),
    ],
)
def test_senseless_combinations_are_refused_by_name(overrides, message):
    with pytest.raises(RequestError, match=message):
        trainer_of("env=CartPole", *overrides.split())


@pytest.mark.parametrize(
    ("head", "bootstrap"),
    list(itertools.product(["scalar", "categorical", "quantile"], ["double", "soft", "next_action"])),
)
@pytest.mark.one_in(2)
def test_parts_combine_freely(head, bootstrap):
    parts = [f"algo/head={head}", f"algo/bootstrap={bootstrap}", "algo/average_reward=tracked"]
    sizes = ["algo.n_quantiles=5"] if head == "quantile" else []
    rainbow = [word for word in small("rainbow") if "n_atoms" not in word]
    trainer = trainer_of(*rainbow, *parts, *sizes, "engine=cpu_graph")
    advance(trainer, 40)
    trainer.require_finite()
    assert trainer.metrics()["train/n_updates"] == 8
