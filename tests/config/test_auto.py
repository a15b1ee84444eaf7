from pathlib import Path

import pytest
import yaml

import rlexp
from rlexp.cli.completion import suggestions
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.core.errors import RequestError
from tests.support.running import ROOT, same_weights

MEASURED = yaml.safe_load((ROOT / "conf" / "auto.yaml").read_text())["measured"]


def composed(words, file=None):
    return compose(Library(), words.split(), file)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


@pytest.mark.parametrize(("env", "recipe"), MEASURED.items())
def test_a_measured_task_gets_its_recipe_and_says_so(env, recipe):
    chosen = composed(f"algo=auto env={env}")
    assert chosen.config == composed(f"{recipe} env={env}").config
    assert f"algo=auto took {recipe}, the fastest measured on {env}" in chosen.preset_note


@pytest.mark.parametrize(
    ("words", "algo", "buffer"),
    [
        ("env=Pendulum-v1", "td3", "Replay"),
        ("env=FrozenLake-v1", "ppo", "Rollout"),
        ("env=Catch", "ppo", "Rollout"),
        ("env.id=Reacher-v5", "sac", "Replay"),
        ("env=PointReach", "sac", "Hindsight"),
        ("env=PointReachDiscrete", "dqn", "Hindsight"),
        ("env=PointReach buffer=uniform", "sac", "Replay"),
        ("env=Pendulum env.wrappers=[{_target_:gymnasium.wrappers.DiscretizeAction,bins:3}]", "ppo", "Rollout"),
        ("env=Pendulum dataset=demos", "iql", "Replay"),
        ("env=CartPole dataset=demos", "bc", ""),
    ],
)
def test_other_tasks_go_by_their_spaces(words, algo, buffer):
    config = composed(f"algo=auto {words}").config
    assert config["algo"]["name"] == algo and buffer in config["buffer"]["_target_"]
    assert ("Hindsight" in config["buffer"]["_target_"]) == (buffer == "Hindsight")


def test_the_users_keys_win_from_a_file_an_experiment_and_the_command_line():
    write("conf/experiment/mine.yaml", "algo: {tau: 0.5}\n")
    file = write("run.yaml", "algo: {name: auto, gamma: 0.5}\nenv: Pendulum\nsteps: 7\n")
    config = composed("experiment=mine algo.batch_size=3", file).config
    assert [config["algo"][key] for key in ("name", "tau", "gamma", "batch_size")] == ["td3", 0.5, 0.5, 3]
    assert config["steps"] == 7
    with pytest.raises(RequestError, match=r"algo\.gama"):
        composed("", write("run.yaml", "algo: {name: auto, gama: 0.5}\nenv: Pendulum\n"))


def test_a_run_is_the_named_algorithms_and_resumes_as_it(capsys):
    words = ["env=CartPole", "steps=512", "test.episodes=0", "eval.every_steps=0", "device=cpu"]
    chosen, named = rlexp.train("algo=auto", *words, "out=auto"), rlexp.train("algo=ppo", *words)
    assert "algo=auto took algo=ppo" in capsys.readouterr().out
    assert chosen.algo == "ppo" and same_weights(chosen.folder, named.folder)
    assert rlexp.train("algo=auto", *words, "out=auto", "resume=auto").steps == chosen.steps


def test_the_table_and_the_name_can_be_the_users_own():
    write("conf/auto.yaml", "measured: {CartPole: algo=a2c steps=9}\n")
    config = composed("algo=auto env=CartPole").config
    assert (config["algo"]["name"], config["steps"]) == ("a2c", 9)
    write("conf/algo/auto.yaml", "defaults: [dqn]\n")
    assert composed("algo=auto env=CartPole").config["algo"]["parents"] == ["dqn"]


@pytest.mark.parametrize(
    ("table", "words", "message"),
    [
        (None, "", "Choose an environment"),
        ("measured: {}", "env=CartPole", "has no otherwise.any"),
        ("measured: [CartPole]", "env=CartPole", "must hold lines such as"),
        ("measured: {CartPole: ppo}", "env=CartPole", "must begin with an algorithm"),
        ("measured: {CartPole: algo=auto}", "env=CartPole", "must begin with an algorithm"),
        ("measured: {CartPole: algo=pop}", "env=CartPole", "There is no algo=pop"),
    ],
)
def test_what_cannot_be_chosen_is_refused(table, words, message):
    if table:
        write("conf/auto.yaml", table)
    with pytest.raises(RequestError, match=message):
        composed(f"algo=auto {words}")


@pytest.mark.parametrize(
    ("words", "took"),
    [("env=Taxi algo.net_arch=[16]", "algo=q_table"), ("env=PointReach env.frame_stack=2", "algo=sac buffer=her")],
)
def test_a_refusal_says_what_was_chosen(words, took):
    with pytest.raises(RequestError, match=f"algo=auto took {took}"):
        rlexp.train("algo=auto", "steps=1", *words.split())


def test_it_is_completed():
    assert suggestions("rlexp algo=au") == ["algo=auto"]
