"""Which way of stepping `env.vector` takes, and what stays with Gymnasium's own environments."""

import shutil
from pathlib import Path

import gymnasium
import pytest
import yaml
from gymnasium.envs.classic_control import CartPoleEnv

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.tasks.classic import CartPole
from tests.support.parts import plan_of
from tests.support.running import ROOT, rows, same_weights, small, train
from tests.support.tensor_envs import tensor_env

TINY = [*small("a2c"), "steps=24", "engine=eager"]
TRAIL, OWN_STEP = tensor_env("Trail")[0], tensor_env("OwnStep")[0]
WRAPPED = "env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics]"


@pytest.fixture(autouse=True)
def _registrations(monkeypatch):
    spec, wrapper = gymnasium.spec("CartPole-v1"), gymnasium.wrappers.RecordEpisodeStatistics.wrapper_spec()
    for name, more in {
        "Sutton-v0": {"kwargs": {"sutton_barto_reward": True}},
        "Wrapped-v0": {"additional_wrappers": (wrapper,)},
    }.items():
        monkeypatch.setitem(gymnasium.registry, name, type(spec)(name, spec.entry_point, **more))


def saved_vector(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())["env"]["vector"]


@pytest.mark.parametrize("env", ["CartPole", "Pendulum", "Acrobot", "MountainCar", "MountainCarContinuous"])
def test_auto_takes_a_twin_and_says_so(env):
    honoured = "env.normalize_obs=true env.normalize_reward=true env.clip_reward=true env.max_episode_steps=7"
    plan = plan_of("algo=ppo", f"env={env}", "eval.env.frame_stack=1", *honoured.split())
    assert (plan.env.vector, plan.config["env"]["vector"], plan.eval_env.vector) == ("tensor", "tensor", "sync")
    assert f"in rlexp's twin of {plan.env.id}. Evaluation plays Gymnasium's own" in plan.vector_note


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (WRAPPED, "env.wrappers"),
        ("env.frame_stack=2", "env.frame_stack"),
        ("env.kwargs.sutton_barto_reward=true", "env.kwargs"),
        ("env.info_keys=[cost]", "env.info_keys"),
        ("env.curriculum=true", "env.curriculum"),
        ("render=true", "render"),
        ("env=Sutton-v0", "env.kwargs"),
        ("env=Wrapped-v0", "the wrappers in its registration"),
        (f"{TRAIL} {WRAPPED}", "env.wrappers"),
        (OWN_STEP, "OwnStep.step"),
    ],
)
def test_a_setting_that_needs_gymnasium_is_named_by_auto_and_refused_by_tensor(words, reason):
    plan = plan_of("algo=ppo", "env=CartPole", *words.split())
    assert plan.vector_note == f"env.vector=sync steps 1 environment one after another, because of {reason}"
    with pytest.raises(RequestError, match=f"env.vector=tensor cannot honour {reason}. Use env.vector=auto or sync"):
        plan_of("algo=ppo", "env=CartPole", "env.vector=tensor", *words.split())


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ("backend=sb3", "sync steps 1 environment one after another, because of backend=sb3"),
        ("algo=hac env=Pendulum", "sync steps 1 environment one after another, because of algo=hac"),
        ("env=Taxi", "sync steps 1 environment one after another"),
        ("env.vector=sync env.n_envs=1024", "sync steps 1,024 environments one after another"),
        (f"{TRAIL} env.kwargs.box=true env.info_keys=[age]", "tensor steps 1 environment as tensors"),
        (tensor_env("MadeTrail")[0], "sync steps 1 environment one after another"),
    ],
)
def test_other_choices(words, note):
    assert plan_of("algo=ppo", "env=CartPole", *words.split()).vector_note == f"env.vector={note}"


def test_a_function_may_make_the_tensor_env_if_that_is_said():
    assert "the collection" in train(*TINY, *tensor_env("MadeTrail"), "env.vector=tensor").graphs


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=Taxi", "needs a rlexp.envs.TensorEnv or a classic control task, unlike Taxi"),
        ("env=Catch", "needs a rlexp.envs.TensorEnv"),
        (tensor_env("MadeOwnStep")[0], "cannot honour OwnStep.step"),
        (f"{TRAIL} env.kwargs.bocks=true", "bocks"),
        ("eval.env.vector=tensor test.episodes=1", "Evaluation plays .*sync or async"),
    ],
)
def test_what_tensor_refuses(words, message):
    with pytest.raises(RequestError, match=message):
        train(*TINY, "env.vector=tensor", *words.split(), "out=run")
    assert not Path("run").exists()


def test_a_twin_trains_and_every_score_comes_from_gymnasium(monkeypatch, capsys):
    """Here the twin pays −1 a step, and the original 1."""
    twins, originals, real_steps = CartPole.transition, CartPoleEnv.step, []

    def negated(self, state, action):
        state, reward, terminated = twins(self, state, action)
        return state, -reward, terminated

    monkeypatch.setattr(CartPole, "transition", negated)
    monkeypatch.setattr(CartPoleEnv, "step", lambda self, action: real_steps.append(1) or originals(self, action))
    scored = "env.max_episode_steps=4 eval.every_steps=24 eval.episodes=2 test.episodes=3 log.verbose=1 out=run"
    train(*TINY, *scored.split())
    assert "2 environments as tensors, in rlexp's twin of CartPole-v1" in capsys.readouterr().out
    last = rows("run")[-1]
    assert (last["rollout/ep_rew_mean"], last["eval/mean_reward"], last["test/mean_reward"]) == (-4, 4, 4)
    assert len(real_steps) == 4 * 5
    assert main(["eval", "run", "episodes=1"]) == 0 and len(real_steps) == 4 * 6
    assert type(rlexp.load_env("run").unwrapped) is CartPoleEnv


def test_a_saved_config_repeats_its_run_and_chooses_anew_for_an_override():
    train(*TINY, "out=first")
    rlexp.train("first/config.yaml", "out=again"), rlexp.train("first/config.yaml", WRAPPED, "out=wrapped")
    assert [saved_vector(name) for name in ("first", "again", "wrapped")] == ["tensor", "tensor", "sync"]
    assert same_weights("first", "again")


@pytest.mark.parametrize(("began", "other"), [("tensor", "sync"), ("sync", "tensor")])
def test_a_resume_keeps_the_kind_of_environments(began, other):
    train(*TINY, f"env.vector={began}", "out=run")
    with pytest.raises(RequestError, match=f"began with env.vector={began}, and cannot go on with {other}"):
        rlexp.resume("run", "steps=26", f"env.vector={other}")
    assert rlexp.resume("run", "steps=26", "env.vector=auto").steps == 26
    assert train(*TINY, "steps=28", "resume=auto", "out=run").steps == 28
    assert saved_vector("run") == began


def test_a_run_cannot_be_shown_once_it_has_begun_on_a_twin():
    train(*TINY, "out=run")
    with pytest.raises(RequestError, match="render"):
        rlexp.resume("run", "steps=26", "render=true")


@pytest.mark.parametrize("name", ["ppg", "sac"])
def test_a_released_run_goes_on_in_gymnasiums_environments(name, capsys):
    shutil.copytree(ROOT / "tests" / "formats" / "fixtures" / "1" / name, name)
    result = rlexp.resume(name, "steps=50", "engine=eager", "log.verbose=1")
    printed = "".join(capsys.readouterr())
    assert (result.steps, saved_vector(name)) == (50, "sync") and "the collection" not in result.graphs
    assert "env.vector=sync steps" in printed and "could not replay" not in printed
