"""`eval.n_envs=auto` plays several episodes at once, and only where that changes no score."""

import os
import signal
from contextlib import closing

import pytest

import rlexp
from rlexp.core.errors import Interrupted
from rlexp.envs import EnvRecipe
from rlexp.envs.remote_runners import RemoteRunners
from rlexp.envs.runners import Runners
from rlexp.run.evaluation import Evaluator
from tests.support import forks
from tests.support.batched_envs import batched
from tests.support.parts import trainer_of
from tests.support.running import rows, small, train
from tests.support.stopping import assert_same_run

SCORED = ["steps=48", "eval.every_steps=24", "eval.episodes=3", "test.episodes=12"]


@pytest.fixture
def widths(monkeypatch):
    """How many episodes each step of an evaluation played, and where."""
    seen = {Runners: [], RemoteRunners: []}
    for kind in seen:

        def step(self, playing, *rest, step=kind.step, **named):
            if isinstance(playing, list):  # training gives a range
                seen[type(self)].append(len(playing))
            return step(self, playing, *rest, **named)

        monkeypatch.setattr(kind, "step", step)
    return seen


@pytest.mark.parametrize(
    ("algo", "env", "words"),
    [
        ("ppo", "Hopper-v5", ["env.normalize_obs=true", "env.max_episode_steps=40"]),
        ("sac", "Pendulum-v1", ["engine=eager"]),
        ("dqn", "LunarLander-v3", ["env.max_episode_steps=90"]),
        ("q_table", "FrozenLake-v1", []),
    ],
)
def test_every_episode_is_the_one_that_is_played_alone_to_the_last_bit(algo, env, words, widths):
    trainer = trainer_of(*small(algo), f"env={env}", *words)
    recipe, policy, found = EnvRecipe(env, max_episode_steps=90), trainer.policy, []
    for n_envs in (1, "auto"):
        with closing(Evaluator(recipe, policy.spaces, n_envs=n_envs, most_at_once=4)) as evaluator:
            evaluator.prepare(policy)
            plays = [evaluator.play(policy, count, seed=0, purpose="eval") for count in (2, 7)]
        found.append([episode[1:] for episodes in plays for episode in episodes])
    assert found[0] == found[1] and len({episode[:2] for episode in found[0]}) > 1 and max(widths[Runners]) == 4


def test_a_run_evaluates_in_its_training_workers_and_is_the_same_run(widths):
    words = [*small("a2c"), *SCORED, "env=Hopper", "eval.max_episode_steps=20"]
    train(*words, "env.vector=sync", "eval.n_envs=1", "out=alone")
    train(*words, "env.vector=async", "env.workers=2", "out=together")
    assert_same_run("alone", "together")
    assert (max(widths[Runners]), max(widths[RemoteRunners])) == (1, 10)
    printed = [forks.run("eval", "alone", "episodes=5", *words) for words in (["n_envs=1"], [], ["env.vector=async"])]
    assert len({text[text.index("mean_reward") :] for text in printed}) == 1


def test_a_training_worker_that_hangs_in_an_evaluation_does_not_hold_up_a_signalled_run(monkeypatch):
    step = RemoteRunners.step

    def step_or_hang(self, playing, *rest, **named):
        if isinstance(playing, list):
            os.kill(self._processes[0]._process.pid, signal.SIGSTOP)
            signal.raise_signal(signal.SIGTERM)
        return step(self, playing, *rest, **named)

    monkeypatch.setattr(RemoteRunners, "step", step_or_hang)
    monkeypatch.setattr("rlexp.envs.worker_process._SECONDS_TO_CLOSE", 0.1)
    with pytest.raises(Interrupted, match="at step 24, which could not be saved"):
        train(*small("a2c"), *SCORED, "env.vector=async", "env.workers=1", "checkpoint.grace_seconds=0.1")


@pytest.mark.parametrize(
    "words",
    [
        "eval.deterministic=false",
        "env.kwargs.sutton_barto_reward=true",
        "env.wrappers=[tests.support.reporting.Listener]",
        "env=tests.support.reporting:Gambler-v0",
        "algo.encoder={_target_:tests.support.encoders.Everything}",
    ],
)
def test_episodes_are_played_one_at_a_time_where_their_order_could_matter(words, widths):
    train(*small("dqn"), "env.vector=sync", "steps=2", "test.episodes=3", words)
    assert set(widths[Runners]) == {1}


def test_a_batch_can_be_evaluated_in_a_process_of_its_own(widths):
    words = [batched("Clocks"), "env.max_episode_steps=null", "eval.env.vector=async"]
    result = train(*small("a2c"), *words, "steps=2", "test.episodes=2")
    assert rows(result.folder)[-1]["test/mean_ep_length"] == 3 and widths == {Runners: [], RemoteRunners: [1] * 6}
    assert rlexp.load_policy(result.folder)([0, 0, 0]) in (0, 1)
