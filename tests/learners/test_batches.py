"""What an update is given, against the tables of docs/batches.md and against what the environment did."""

import re
from dataclasses import fields

import numpy as np
import pytest
import torch

from rlexp.core.errors import RequestError
from rlexp.learners import IntrinsicReward
from rlexp.learners.ppg import PPG
from rlexp.learners.ppo import PPO
from rlexp.nets import plain_rows
from rlexp.nets.history import Recall
from rlexp.run.stepping import ManySteps
from tests.support.batched_envs import batched
from tests.support.pages import page
from tests.support.parts import advance, trainer_of
from tests.support.probes import probe
from tests.support.running import small
from tests.support.tensor_envs import LIMIT, tensor_env

MEMORY = ["algo.memory=gru", "algo.memory_size=4", "algo.sequence_length=4"]


class Asking(PPO):
    needs_next_obs = True


class AskingPPG(PPG):
    needs_next_obs = True


class Idle(IntrinsicReward):
    def bonus(self, state, batch):
        return torch.zeros(len(batch.obs))


ASKING, IDLE = f"algo._target_={__name__}.Asking", f"algo.intrinsic_reward={{_target_:{__name__}.Idle,coef:1}}"


def batches_of(words, steps, owner=lambda learner: learner, method="update"):
    trainer, seen = trainer_of(*words, "engine=eager"), []
    real = getattr(owner(trainer.learner), method)

    def keeping(state, batch, *others):
        seen.append(
            type(batch).from_columns({k: _copy(x) for k, x in (vars(batch) | batch.extras).items() if k != "extras"})
        )
        return real(state, batch, *others)

    setattr(owner(trainer.learner), method, keeping)
    advance(trainer, steps)
    assert seen
    return trainer, seen


def _copy(value):
    return value.clone() if isinstance(value, torch.Tensor) else value


def table(section):
    text = page("batches.md").partition(f"## {section}\n")[2].partition("\n## ")[0]
    return [
        [cell.strip(" `") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in re.findall(r"^\| .*", text, re.M)[1:]
    ]


@pytest.mark.parametrize(
    ("algo", "words", "observation", "action", "conditions"),
    [
        ("sac", [], "any other", "continuous", []),
        ("bc", [], "any other", "discrete", []),
        ("q_table", ["algo.batch_size=8"], "all discrete", "discrete", []),
        (
            "sarsa",
            ["buffer=prioritized", "buffer.n_step=2"],
            "any other",
            "discrete",
            ["priorities or a memory", "needs_next_action"],
        ),
        ("dqn", MEMORY, "any other", "discrete", ["priorities or a memory"]),
        ("a2c", probe("Spaces", case="image_and_vector"), "any with an image", "continuous", []),
        ("ppo", [ASKING, *probe("Spaces", case="nested")], "any other", "discrete", ["needs_next_obs"]),
        ("ppo", [IDLE, *MEMORY], "any other", "discrete", []),
    ],
)
def test_the_tables_are_those_of_real_batches(algo, words, observation, action, conditions):
    watched = (lambda learner: learner.motivation.reward, "bonus") if IDLE in words else ()
    trainer, (batch, *_) = batches_of([*small(algo), *words], 12, *watched)
    spaces, types = (
        trainer.envs.spaces,
        {(row, space): kind for row, space, kind, _ in table("Observations and actions")},
    )
    types = {"observation": types["observation", observation], "action": types["action", action]}
    sizes = {"B": len(batch.action), "O": spaces.observation.width, "A": spaces.action.width}
    documented = {
        name: ([sizes[size] for size in re.findall("[A-Z]", shape)], f"torch.{types.get(kind, kind)}")
        for name, shape, kind, condition, _ in table(type(batch).__name__)
        if condition in ("", *conditions)
    }
    real = {item.name: getattr(batch, item.name) for item in fields(batch) if item.name != "extras"} | batch.extras
    real = {name: plain_rows(value) for name, value in real.items() if value is not None}
    assert {name: (list(value.shape), str(value.dtype)) for name, value in real.items()} == documented


def trail_errors(batch):
    """How far a batch is from what `Trail` does."""
    tag, age, total = plain_rows(batch.obs).unbind(1)
    following = torch.stack([tag, age + 1, total + batch.action[:, 0]], 1)
    gaps = (
        plain_rows(batch.next_obs) - following,
        batch.reward - tag - age,
        batch.terminated - (age + 1 >= 8 * tag).float(),
    )
    return sum(gap.abs().sum() for gap in gaps)


class Checking(Asking):
    def auxiliary_losses(self, state, batch, inputs):
        cut = (plain_rows(batch.next_obs)[:, 1] == LIMIT).float().mean()
        return {"errors": trail_errors(batch), "cut": cut, "ended": batch.terminated.mean()}


@pytest.mark.parametrize("words", [["env.vector=sync"], ["env.vector=tensor"], ["env.vector=tensor", *MEMORY]])
def test_an_on_policy_batch_has_the_true_successor(words, monkeypatch):
    planned, real = [], ManySteps.run_planned_rollouts
    monkeypatch.setattr(ManySteps, "run_planned_rollouts", lambda self: planned.append(real(self)) or planned[-1])
    engine = "cpu_graph" if words == ["env.vector=tensor"] else "eager"
    words = [*small("ppo"), *tensor_env("Trail"), f"algo._target_={__name__}.Checking", "algo.batch_size=8", *words]
    words += [f"env.max_episode_steps={LIMIT}"]
    advance(trainer := trainer_of(*words, f"engine={engine}"), 48)
    metrics = trainer.metrics()
    assert metrics["train/errors"] < 1e-5 and metrics["train/cut"] > 0 and metrics["train/ended"] > 0
    assert any(planned) == (engine == "cpu_graph")


def test_so_it_does_where_an_environment_spends_a_step_on_its_reset():
    words = [*small("ppo"), batched("gymnasiums"), "env.vector=native", "env.max_episode_steps=null", ASKING]
    for batch in batches_of(words, 40)[1]:
        assert (batch.next_obs - batch.obs == torch.tensor([0, 0, 1])).all()


def test_ppg_keeps_the_outcomes_for_its_auxiliary_phase():
    words = [*small("ppg"), *tensor_env("Trail"), "env.normalize_reward=false", f"algo._target_={__name__}.AskingPPG"]
    batches = batches_of(words, 36)[1]
    assert "snapshot" in batches[-1].extras and max(map(trail_errors, batches)) < 1e-5


def test_a_successor_is_seen_with_the_memory_of_its_own_episode():
    words = [*small("ppo"), *tensor_env("Trail"), ASKING, *MEMORY, "algo.batch_size=null", "algo.learning_rate=0"]
    trainer, (batch, *_) = batches_of(words, 12)
    state, actor = trainer.agent.updater.state, trainer.learner.actor.eval
    memory, expected = {}, []
    for obs, next_obs in zip(plain_rows(batch.obs), plain_rows(batch.next_obs), strict=True):
        if len(expected) == 12 or not obs[1]:  # the second environment, or a new episode
            memory = {}
        actor.hidden(state, now := Recall(obs[None], memory))
        expected.append(actor.hidden(state, Recall(next_obs[None], memory := now.after)))
    np.testing.assert_allclose(actor.hidden(state, batch.next_obs), torch.cat(expected), atol=1e-5)


def test_plain_ppo_gathers_no_outcome_and_says_how_to_ask():
    batch = batches_of(small("ppo"), 12)[1][0]
    assert not batch.extras
    with pytest.raises(RequestError, match="Set needs_next_obs = True"):
        batch.next_obs  # noqa: B018
