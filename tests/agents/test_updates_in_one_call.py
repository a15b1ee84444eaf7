"""Several updates go through one call of the engine, and give what single calls give."""

import numpy as np
import pytest

from rlexp.agents import updater
from rlexp.buffers import Replay
from tests.support.parts import advance, state_of, trainer_of
from tests.support.running import small

SEVERAL = ["algo.gradient_steps=5", "algo.train_freq=4"]


class CentredRewards(Replay):
    def sample(self, draws):
        batch = super().sample(draws)
        return batch | {"reward": batch["reward"] - batch["reward"].mean()}


class Counted:
    def __init__(self, program, counts):
        self.inputs, self._program, self._counts = program.inputs, program, counts

    def run(self):
        self._counts.append(1)
        return self._program.run()

    def scan(self, count, rows, into):
        self._counts.append(count)
        return self._program.scan(count, rows, into)


def trained(*words):
    """The trainer, and how many updates each call of the engine made."""
    trainer, counts = trainer_of(*words), []
    programs = trainer.agent.updater._programs
    programs |= {key: one._replace(program=Counted(one.program, counts)) for key, one in programs.items()}
    advance(trainer, 24)
    return trainer, counts


@pytest.mark.parametrize(
    ("algo", "words", "first_calls"),
    [
        ("sac", [*SEVERAL, "env.normalize_obs=true", "algo.learning_rate=lin_0.01"], [5, 5]),
        ("sac", [*SEVERAL, "engine=eager"], [5, 5]),
        ("td3", [*SEVERAL, "algo.policy_delay=3"], [2, 1, 2]),
        ("sarsa", [*SEVERAL, "buffer.n_step=2"], [5, 5]),
        ("ppo", ["algo.batch_size=8"], [6, 6]),
        ("ppo", ["algo.batch_size=7"], [3, 1, 3, 1]),
    ],
)
def test_they_give_the_bits_of_single_updates(algo, words, first_calls, monkeypatch):
    together, counts = trained(*small(algo), *words)
    monkeypatch.setattr(updater, "_STAGED_BYTES", 0)
    singly, ones = trained(*small(algo), *words)
    assert counts[: len(first_calls)] == first_calls and ones == [1] * sum(counts)
    np.testing.assert_equal(state_of(together), state_of(singly))
    np.testing.assert_equal(together.state_dict(), singly.state_dict())


def test_a_call_takes_no_more_than_fits(monkeypatch):
    one_update = 16 * 4 * (4 + 4 + 2 + 3)  # 16 rows of two observations, an int64 action and three numbers
    monkeypatch.setattr(updater, "_STAGED_BYTES", 2 * one_update)
    assert trained(*small("dqn"), *SEVERAL)[1][:3] == [2, 2, 1]


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("dqn", [*SEVERAL, "buffer=prioritized"]),
        ("dqn", [*SEVERAL, f"buffer._target_={__name__}.CentredRewards"]),
        ("ppo", ["algo.batch_size=8", "algo.target_kl=10"]),
    ],
)
def test_an_update_that_needs_the_one_before_or_a_batch_of_its_own_goes_alone(algo, words):
    assert set(trained(*small(algo), *words)[1]) == {1}
