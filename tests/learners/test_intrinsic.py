"""What rlexp does with an intrinsic reward, against sums worked out step by step."""

import numpy as np
import pytest
import torch

import rlexp
from rlexp.core.errors import RequestError
from rlexp.learners import IntrinsicReward, Network, RunningMoments
from rlexp.run.stepping import ManySteps
from tests.learners.test_batches import batches_of
from tests.support.parts import advance, state_of, trainer_of
from tests.support.running import small, train, weights
from tests.support.stopping import assert_same_run
from tests.support.tensor_envs import tensor_env
from tests.support.tiny import Walk, tiny


class Second(IntrinsicReward):
    """The second number of the next observation, which in `Trail` is the episode's age."""

    def __init__(self, spaces):
        self.seen = RunningMoments(spaces.observation.width)

    def see(self, state, batch):
        return self.seen.add(state, batch.next_obs)

    def bonus(self, state, batch):
        return batch.next_obs[:, 1]


class Wide(Second):
    def bonus(self, state, batch):
        return batch.next_obs[:, :1]


def bonus(keys="coef:0.5", kind="Second"):
    return f"algo.intrinsic_reward={{_target_:{__name__}.{kind},{keys}}}"


def gae(reward, value, next_value, bootstraps, goes_on, gamma, weight=0.95):
    advantage, following = np.zeros_like(reward), 0
    for t in reversed(range(len(reward))):
        error = reward[t] + gamma * bootstraps[t] * next_value[t] - value[t]
        advantage[t] = following = error + gamma * weight * goes_on[t] * following
    return advantage


@pytest.mark.parametrize("episodic", [True, False])
def test_a_rollouts_advantages(episodic):
    words = [*small("ppo"), *tensor_env("Trail"), "algo.batch_size=null", "algo.n_epochs=1", "algo.learning_rate=0"]
    words += ["env.max_episode_steps=5"]
    trainer, batches = batches_of([*words, bonus(f"coef:0.5,gamma:0.8,episodic:{episodic}")], 36)
    learner, state, sums = trainer.learner, trainer.agent.updater.state, [np.zeros(2)]

    def by_step(column):
        return column.detach().numpy().reshape(2, 12).T

    for batch in batches:
        age, ended = by_step(batch.next_obs[:, 1]), by_step(batch.terminated)
        for row in age:
            sums.append(0.8 * sums[-1] + row)
        scaled, reward, value = age / np.std(sums[1:]), by_step(batch.reward), by_step(batch.value)
        task = (
            value,
            by_step(learner.assess(state, batch.next_obs, batch.action)[0]),
            1 - ended,
            (1 - ended) * (age < 5),
            0.99,
        )
        expected = advantage = gae(reward + 0.5 * scaled * episodic, *task)
        if not episodic:
            own, last = (by_step(learner.motivation.value.eval(state, obs)) for obs in (batch.obs, batch.next_obs))
            advantage = expected + 0.5 * gae(scaled, own, [*own[1:], last[-1]], np.ones(12), np.ones(12), 0.8)
        np.testing.assert_allclose(by_step(batch.advantage), advantage, atol=1e-4)
        np.testing.assert_allclose(by_step(batch.returns), expected + value, atol=1e-4)
    assert len(batches) == 3 and state["intrinsic_seen.count"] == 72


@pytest.mark.parametrize("scaled", [True, False])
def test_a_replayed_batchs_rewards(scaled):
    trainer, batches = batches_of([*small("dqn"), *tensor_env("Trail"), bonus(f"coef:3,scaled:{scaled}")], 24)
    ages, paid = [], []
    for batch in batches:
        ages.append(age := batch.next_obs[:, 1])
        paid.append(3 * age / (100 * torch.cat(ages).square().mean().sqrt() if scaled else 1))
        np.testing.assert_allclose(batch.reward, batch.obs[:, :2].sum(1) + paid[-1], rtol=1e-5)
    assert trainer.metrics()["train/intrinsic_reward"] == pytest.approx(torch.cat(paid).mean().item())


@pytest.mark.parametrize("algo", ["a2c", "td3"])
def test_with_no_weight_the_learner_is_as_it_was(algo):
    plain, motivated = (trainer_of(*small(algo), "engine=eager", *words) for words in ([], [bonus("coef:0")]))
    advance(plain, 24), advance(motivated, 24)
    assert plain.facts()["updates"] and (state_of(plain)["actor"] == state_of(motivated)["actor"]).all()


@pytest.mark.parametrize("algo", ["a2c", pytest.param("dqn", marks=pytest.mark.slow)])
def test_planned_rollouts_give_the_same_run(algo, monkeypatch):
    words = [*small(algo), "env.vector=tensor", "log.every_steps=100", bonus(f"coef:1,episodic:{algo == 'dqn'}")]
    planned, real = [], ManySteps.run_planned_rollouts
    monkeypatch.setattr(ManySteps, "run_planned_rollouts", lambda self: planned.append(real(self)) or planned[-1])
    train(*words, "out=planned")
    monkeypatch.setattr(ManySteps, "run_planned_rollouts", lambda self: False)
    train(*words, "out=stepwise")
    assert any(planned)
    assert_same_run("planned", "stepwise")


def test_a_class_from_python_is_taken_and_its_policy_needs_none_of_its_code():
    class Local(Second): ...

    result = tiny("ppo", {"algo.intrinsic_reward": {"_target_": Local, "coef": 1, "episodic": False}}, env=Walk)
    assert result.progress["train/intrinsic_value_loss"].dropna().iloc[-1] > 0
    assert np.isfinite(rlexp.load_policy(result.folder).value(np.float32([0, 1])))


@pytest.mark.parametrize(
    ("algo", "words", "message"),
    [
        ("bc", [bonus()], "algo=bc does not learn from the task's reward"),
        ("hac", [bonus()], "algo=hac does not learn from the task's reward"),
        ("dqn", [bonus(), "buffer.n_step=3"], "n_step must be 1 here: algo.intrinsic_reward"),
        ("avg_reward_dqn", [bonus()], "algo/average_reward"),
        ("pqn", [bonus("coef:1,episodic:false")], "PQN uses no advantages"),
        ("sac", [bonus("coef:1,episodic:false")], "SAC uses no advantages"),
        ("ppo", [bonus(), "backend=sb3"], "no counterpart for algo.intrinsic_reward="),
        ("ppo", [bonus(kind="Wide")], r"Wide.bonus must give one number for each row, in the shape \(24,\)"),
        ("ppo", [bonus("scaled:true")], "algo.intrinsic_reward.coef is missing"),
        ("ppo", [bonus("coef:1,episodc:true")], "Unknown key algo.intrinsic_reward.episodc"),
        ("ppo", ["algo.intrinsic_reward={_target_:torch.nn.Linear}"], "must name a subclass of IntrinsicReward"),
    ],
)
def test_what_cannot_work_is_refused(algo, words, message):
    with pytest.raises(RequestError, match=message):
        train(*small(algo), *words, "engine=eager")


class InABuffer(IntrinsicReward):
    def __init__(self, spaces):
        (module := torch.nn.Identity()).register_buffer("rows", torch.zeros(()))
        self.counter = Network(module)

    def see(self, state, batch):
        return state | {"intrinsic_counter.rows": state["intrinsic_counter.rows"] + len(batch.obs)}

    def bonus(self, state, batch):
        return state["intrinsic_counter.rows"].expand(len(batch.obs))


class InADictionary(IntrinsicReward):
    def __init__(self, spaces):
        self.counts = {}

    def bonus(self, state, batch):
        for row in batch.next_obs.round().tolist():
            self.counts[tuple(row)] = self.counts.get(tuple(row), 0) + 1
        return torch.tensor([1 / self.counts[tuple(row)] for row in batch.next_obs.round().tolist()])


def test_a_network_may_have_buffers_alone():
    folder = train(*small("a2c"), bonus(kind="InABuffer"), "steps=24", "log.norms=true", "engine=cpu_graph").folder
    assert weights(rlexp.resume(folder, steps=48).folder)["intrinsic_counter/rows"] == 48


def test_a_resume_warns_of_counts_that_no_checkpoint_holds(capsys):
    rlexp.resume(train(*small("a2c"), bonus(kind="InADictionary"), "steps=24"), steps=48)
    assert "Checkpoints do not hold" in capsys.readouterr().err


class Fading(IntrinsicReward):
    weight = 1.0

    def bonus(self, state, batch):
        self.weight /= 2
        return self.weight * batch.next_obs[:, 0]


@pytest.mark.parametrize("algo", ["a2c", "dqn"])
def test_an_attribute_that_the_bonus_changes_is_not_frozen_into_a_graph(algo):
    with pytest.raises(RequestError, match=r"cannot capture .* it changes .*weight"):
        train(*small(algo), bonus(kind="Fading"), "engine=cpu_graph")
