"""A run says so if it will not learn from its steps, and the values that it names mend that."""

import re

import pytest

import rlexp
from tests.support.running import small, train


@pytest.mark.parametrize(
    ("algo", "words", "problem", "remedy"),
    [
        ("ppo", "steps=20", "ends at 20, and its first update would come at 24", "steps=24, or algo.n_steps=10"),
        ("ppo", "steps=46 backend=sb3", "The last 22 of 46 steps", "steps=48, or algo.n_steps=11"),
        ("a2c", "steps=53", "The last 6 of 54 steps", "steps=48, or algo.n_steps=9"),
        ("sac", "steps=20", "first update would come at 22", "steps=22 or more, or lower algo.learning_starts"),
        ("dqn", "steps=50 algo.train_freq=16", "The last 18 of 50", "steps=64, or algo.train_freq=12"),
        ("q_table", "steps=30 env=TaxiMasked", "first update would come at 32", "steps=32, or algo.train_freq=7"),
    ],
)
@pytest.mark.one_in(2)
def test_the_warning_names_values_that_silence_it(algo, words, problem, remedy, capsys):
    words = [*small(algo), "engine=eager", *words.split()]
    result, said = train(*words), capsys.readouterr().err
    assert problem in said and f"Use {remedy}.\n" in said and said.count("Warning") == 1
    assert (result.updates == 0) == ("learn nothing" in said)
    for change in re.findall(r"[\w.]+=\d+", remedy):
        assert train(*words, change).updates > 0
        assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("algo.gradient_steps=0", "With algo.gradient_steps=0 the policy learns nothing"),
        ("algo.learning_rate=0", "With algo.learning_rate=0 the policy learns nothing"),
        ("algo.train_freq=null algo.episodes_per_rollout=99", "ended at step 40, before its first update"),
    ],
)
def test_other_ways_to_learn_nothing(word, said, capsys):
    train(*small("dqn"), "engine=eager", "steps=40", *word.split())
    assert said in (printed := capsys.readouterr().err) and printed.count("Warning") == 1


def test_an_extension_too_short_for_another_rollout(capsys):
    train(*small("ppo"), "engine=eager", "steps=240", "out=run")
    rlexp.resume("run", "steps=250")
    assert "its next update would come at 264. Use steps=264.\n" in capsys.readouterr().err


@pytest.mark.parametrize(("updates", "warns"), [(0, True), (2, False)])
def test_a_data_set_that_no_update_would_read(updates, warns, capsys):
    budget = ["algo.pretrain.clone_updates=0", f"algo.pretrain.offline_updates={updates}"]
    train(*small("rlpd"), "engine=eager", "steps=0", *budget)
    assert ("will learn nothing from its data set" in capsys.readouterr().err) == warns
