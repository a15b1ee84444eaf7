"""The recipes of docs/recipes.md and docs/batches.md, from the pages' own text."""

import importlib

import numpy as np
import pytest
import torch

import rlexp
from rlexp.core.errors import RequestError
from rlexp.core.transitions import StepBatch
from tests.support.masked_envs import masked
from tests.support.pages import commands, write_files
from tests.support.parity import assert_same_updates
from tests.support.parts import advance, state_of, trainer_of
from tests.support.running import small, train, weights
from tests.support.stopping import assert_same_run, stop_at

RND = ["experiment=rnd", "algo.intrinsic_reward.width=8"]
ENDLESS = "algo.intrinsic_reward.episodic=false"
MEMORY = ["algo.memory=gru", "algo.memory_size=4", "algo.sequence_length=4"]
GATED = ["algo=gated_sac", "algo.critics.network.width=8"]
RECIPES = {
    "critic": ("sac", *GATED),
    "auxiliary": ("ppo", "algo=predictive_ppo", "algo.batch_size=12"),
    "rnd-ppo": ("ppo", *RND, ENDLESS, "algo.batch_size=12"),
    "rnd-dqn": ("dqn", *RND),
}
COMBINED = {
    "columns": ("dqn", "algo=centred_dqn"),
    "critic-quantile": ("sac", *GATED, "algo/critics=quantile"),
    "critic-categorical-memory": ("sac", *GATED, "algo/critics=categorical", *MEMORY),
    "critic-crossq": ("crossq", "+algo.critics.network={_target_:my_critic.GatedCritic,width:8}"),
    "auxiliary-memory-masks": ("ppo", "algo=predictive_ppo", *masked(), *MEMORY),
    "rnd-ppo-kl-memory": ("ppo", *RND, ENDLESS, *MEMORY, "algo.target_kl=1e-4", "env.normalize_obs=true"),
    "rnd-ppg": ("ppg", *RND, ENDLESS),
    "rnd-pqn": ("pqn", *RND),
    "rnd-sac-memory": ("sac", *RND, *MEMORY, "buffer=prioritized"),
    "rnd-awac": ("awac", *RND),
    "rnd-her": ("dqn", *RND, "env=PointReachDiscrete", "buffer=her", "env.max_episode_steps=9"),
}
every_recipe = pytest.mark.parametrize("name", [*RECIPES, *(pytest.param(n, marks=pytest.mark.slow) for n in COMBINED)])


@pytest.fixture(autouse=True)
def _the_files(_in_an_empty_folder, monkeypatch, tmp_path):
    write_files("recipes.md"), write_files("batches.md")
    monkeypatch.syspath_prepend(tmp_path)


def words_of(name):
    algo, *words = (RECIPES | COMBINED)[name]
    return [*small(algo), *words]


@every_recipe
def test_it_is_captured_and_matches_eager(name):
    graphs = assert_same_updates(words_of(name), "cpu_graph")
    assert {graph["way"] for graph in graphs.values()} == {"machine code"}


@every_recipe
def test_it_resumes_bit_for_bit(name):
    words = [*words_of(name), "steps=120", "log.every_steps=32", "engine=cpu_graph"]
    train(*words, "out=unbroken")
    rlexp.resume(stop_at([62], *words))
    assert_same_run("unbroken", "stopped")


def test_the_critics_are_the_users_and_give_their_values_back():
    folder = train(*words_of("critic"), "steps=30", "engine=eager").folder
    layers = weights(folder)
    critic = importlib.import_module("my_critic").GatedCritic(3, 1, 1, 8)
    critic.load_state_dict({name: torch.tensor(layers[f"critic/q.1.module.{name}"]) for name in critic.state_dict()})
    found = rlexp.load_policy(folder, trust=True).q_values(np.float32([0.6, 0.8, 2]), np.float32([1]))
    assert found[1] == pytest.approx(critic(torch.tensor([[0.6, 0.8, 2]]), torch.tensor([[0.5]])).item(), abs=1e-6)


class Flat(torch.nn.Linear):
    def __init__(self, features, actions, outputs):
        super().__init__(features, outputs)

    def forward(self, features, action):
        return super().forward(features).squeeze(1)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        (f"algo.critics.network={{_target_:{__name__}.Flat}}", r"must give \(batch, outputs\), here \(16, 1\)"),
        ("+algo.critics.network.widht=3", "Unknown key widht .* Did you mean width"),
        ("backend=sb3", "no counterpart for algo.critics="),
    ],
)
def test_a_critic_that_cannot_work_is_refused(word, message):
    with pytest.raises(RequestError, match=message):
        train(*words_of("critic"), word, "engine=eager")


def test_the_auxiliary_loss_falls_and_trains_the_policys_own_layers():
    words = [*words_of("auxiliary"), "engine=eager", "algo.learning_rate=0.01"]
    with_it, without = trainer_of(*words), trainer_of(*words, "algo.prediction_coef=0")
    advance(with_it, 12), advance(without, 12)
    first, second = (each.learner.actor.views(each.agent.updater.state)["body.0.weight"] for each in (with_it, without))
    assert not first.equal(second)
    early = with_it.metrics()["train/prediction_loss"]
    advance(with_it, 120), with_it.metrics(), advance(with_it, 12)
    assert with_it.metrics()["train/prediction_loss"] < early / 3


def test_the_column_and_the_noise_reach_the_update():
    words = [*words_of("columns"), "engine=eager"]
    jittered, still = trainer_of(*words), trainer_of(*words, "algo.jitter=0")
    advance(jittered, 20), advance(still, 20)
    stored = jittered.agent.buffer.columns
    assert stored["cost"].any() and (stored["cost"] == abs(stored["next_obs"][:, 0])).all()
    assert 0 < jittered.metrics()["train/cost"] < stored["cost"].max()
    assert (state_of(jittered)["q"] != state_of(still)["q"]).any()


def test_rnds_bonus_is_half_the_squared_distance():
    trainer = trainer_of(*words_of("rnd-dqn"), "algo.intrinsic_reward.width=2", "engine=eager")
    rnd, state = trainer.learner.motivation.reward, trainer.agent.updater.state
    for name, layer in rnd.errors.views(state).items():
        layer.copy_(torch.tensor({"predictor.6.bias": [1, 2], "target.2.bias": [0, 4]}.get(name, 0)))
    assert rnd.bonus(state, StepBatch(obs=None, action=None, next_obs=torch.ones(1, 4))).item() == 2.5


def test_rnds_bonus_fades_where_the_agent_has_been_and_its_target_stays():
    trainer = trainer_of(
        *words_of("rnd-dqn"), "engine=eager", "algo.intrinsic_reward.learning_rate=0.01", "algo.train_freq=1"
    )
    rnd, state, start = trainer.learner.motivation.reward, trainer.agent.updater.state, state_of(trainer)
    advance(trainer, 75)
    seen = torch.from_numpy(trainer.agent.buffer.columns["next_obs"])
    familiar, novel = (rnd.bonus(state, StepBatch(obs=None, action=None, next_obs=x)).mean() for x in (seen, seen + 1))
    assert novel > 5 * familiar
    moved = [
        key for key, value in state_of(trainer).items() if "intrinsic_errors" in key and (value != start[key]).any()
    ]
    assert "intrinsic_errors" in moved and not any("target" in key for key in moved)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["recipes.md", "batches.md", "diagnostics.md"])
def test_the_commands_work_as_written(page):
    for words in commands(page):
        result = rlexp.train(*words, "device=cpu")
        assert result.engine == "cpu_graph" and result.updates
        if "experiment=rnd" in words:  # it reaches the goal, and without the bonus it never does
            plain = rlexp.train(
                *(word for word in words if "rnd" not in word and "intrinsic" not in word), "device=cpu"
            )
            assert result.test_return_mean > 9 and plain.test_return_mean <= 0


def test_the_counts_are_captured_and_kept_in_the_state():
    words = [*small("a2c"), "env=corridor:Corridor-v0", "algo.intrinsic_reward={_target_:my_counts.Counts,coef:1}"]
    advance(trainer := trainer_of(*words, "engine=cpu_graph"), 24)
    assert state_of(trainer)["intrinsic_visits"].sum() == 48
