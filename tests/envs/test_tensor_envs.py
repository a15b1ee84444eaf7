"""A user's `TensorEnv`, as a batch and as an ordinary Gymnasium environment."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RunError
from rlexp.engines import Engine
from rlexp.envs import EnvRecipe, Envs
from rlexp.envs.tensor_batch import TensorEnvs
from tests.support import tensor_envs
from tests.support.pages import commands, page
from tests.support.running import rows, small, train
from tests.support.stopping import checkpoint_steps, summary
from tests.support.tensor_envs import ACTION_SPACES, OBSERVATION_SPACES, Trail, assert_rows_of_trail, tensor_env


def recipe_of(name, n_envs=3, **settings):
    return EnvRecipe(f"{tensor_envs.__name__}:{name}-v0", n_envs, **settings)


def batch_of(recipe, seed=0, engine="eager"):
    env = recipe.spec().entry_point(**recipe.kwargs)
    envs = TensorEnvs(env, recipe, seed, Engine(engine, torch.device("cpu")))
    envs.prepare_steps()
    return envs


def one_by_one(recipe, seed=0):
    envs = Envs(recipe, seed)
    envs.reset()
    return envs


def columns_of(steps):
    names = ("obs", "reward", "next_obs", "terminated", "truncated", "episode_id")
    return {name: np.stack([getattr(step, name) for step in steps]) for name in names}


@pytest.mark.parametrize("open_envs", [batch_of, one_by_one])
def test_steps_keep_the_last_observation_and_episodes_are_added_up(open_envs):
    reductions = {"age": "mean", "is_success": "sum"}
    envs = open_envs(recipe_of("Trail", kwargs={"box": True}, info_keys=reductions))
    actions = np.random.default_rng(0).uniform(-2, 6, (30, 3, 1)).astype(np.float32)
    steps = [envs.step(row) for row in actions]
    assert_rows_of_trail(columns_of(steps), actions[..., 0].clip(0, 4))
    for step in steps:
        assert [episode.env_index for episode in step.finished] == [*np.flatnonzero(step.terminated + step.truncated)]
        assert [info["age"] for info in step.infos] == step.next_obs[:, 1].tolist()
        for episode in step.finished:
            tag, age, _ = step.next_obs[episode.env_index].tolist()
            assert episode[1:4] == (pytest.approx(age * tag + age * (age - 1) / 2, abs=1e-5), age, tag < 0.5)
            assert episode.figures == {"age": (age + 1) / 2, "is_success": age * (tag < 0.5), "violation": 2 * age - 2}


@pytest.mark.parametrize(("how", "expected"), [("sum", 15), ("last", 5), ("min", 1), ("max", 5)])
def test_each_way_of_reducing_an_info_key_starts_afresh_with_an_episode(how, expected):
    envs = batch_of(recipe_of("Spoilt", 1, kwargs={"fault": None}, info_keys={"cost": how}, max_episode_steps=5))
    finished = [episode for _ in range(10) for episode in envs.step(np.zeros((1, 1), np.int64)).finished]
    assert [(episode.success, episode.figures) for episode in finished] == [(None, {"cost": expected})] * 2


@pytest.mark.parametrize("engine", ["eager", "cpu_graph"])
@pytest.mark.parametrize(("sees", "does"), list(zip(OBSERVATION_SPACES, ACTION_SPACES, strict=True)))
def test_a_batch_gives_the_same_rows_as_sync_in_every_space(sees, does, engine):
    recipe = recipe_of("Shapes", kwargs={"sees": sees, "does": does})
    batch, reference, rng = batch_of(recipe, engine=engine), one_by_one(recipe), np.random.default_rng(0)
    codec = batch.spaces.action
    actions = [codec.random_rows(3, rng) * (3 if codec.continuous else 1) for _ in range(7)]
    found, expected = (columns_of([envs.step(row) for row in actions]) for envs in (batch, reference))
    for name in expected:
        assert found[name].dtype == expected[name].dtype
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, err_msg=name)


def test_clipping_changes_the_rewards_and_not_the_returns():
    plain, clipped = (batch_of(recipe_of("Trail", clip_reward=clips)) for clips in (False, True))
    for _ in range(5):
        expected, step = (envs.step(np.zeros((3, 1), np.int64)) for envs in (plain, clipped))
        assert (step.reward.tolist(), step.finished) == ([1, 1, 1], expected.finished)


def test_draws_follow_the_seed_alone_and_differ_between_rows_and_episodes():
    def shown(seed):
        envs, before = batch_of(recipe_of("Guess", 200), seed), torch.get_rng_state()
        values = np.stack([envs.step(np.zeros((200, 1), np.int64)).obs[:, 0] for _ in range(10)])
        assert torch.equal(torch.get_rng_state(), before)
        torch.rand(3)
        return values

    values = shown(0)
    assert np.array_equal(values, shown(0)) and not np.isin(shown(1), values).sum() > 3
    assert len(np.unique(values)) > 1995 and np.histogram(values, 4, (-1, 1))[0].min() > 440
    assert np.abs(np.corrcoef(values) - np.eye(10)).max() < 0.3


def test_gymnasiums_own_generator_follows_the_seed_too():
    first, again, other = (batch_of(recipe_of("NumPyGuess"), seed).obs.tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|not having a spec)")
@pytest.mark.parametrize("sees", OBSERVATION_SPACES)
def test_gymnasium_accepts_it(sees):
    check_env(tensor_envs.Shapes(sees, "dict"), skip_render_check=True)
    check_env(Trail(box=True), skip_render_check=True)


def test_as_one_environment_it_follows_its_seed_and_leaves_the_callers_generator_alone():
    env, before = gymnasium.make("Trail-v0"), torch.get_rng_state()
    tags = [env.reset(seed=seed)[0][0] for seed in (1, None, 2, 1, None)]
    assert tags[:2] == tags[3:] and len(set(tags)) == 3
    obs, *_ = env.step(2)
    assert env.unwrapped.current_state["sum"].tolist() == [2] and obs[1:].tolist() == [1, 2]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("words", ["env.vector=sync", "backend=sb3", "backend=sb3 env.vector=tensor"])
def test_it_is_learned_one_by_one_and_by_stable_baselines3(words):
    settings = "algo=a2c algo.learning_rate=0.02 algo.net_arch=[] env.n_envs=4 steps=400 test.episodes=30 engine=eager"
    assert train(*tensor_env("Guess"), *settings.split(), *words.split()).test_return_mean > 0.8


def test_a_policy_is_evaluated_exported_and_collected_with(capsys):
    train(*small("ppo"), *tensor_env("Trail"), "steps=24", "env.normalize_obs=true", "engine=eager", "out=run")
    for line in ("eval run episodes=2", "export run out=policy.onnx", "collect run episodes=2 out=steps"):
        assert main([*line.split(), *["trust=true"] * ("export" not in line)]) == 0
    assert "success_rate" in capsys.readouterr().out
    policy, env = rlexp.load_policy("run"), rlexp.load_env("run", trust=True)
    assert isinstance(env.unwrapped, Trail)
    observations = np.stack([env.reset(seed=seed)[0] + seed - 5 for seed in range(10)])
    session = onnxruntime.InferenceSession("policy.onnx")
    (actions,) = session.run(None, {session.get_inputs()[0].name: observations})
    assert actions.tolist() == [policy(observation) for observation in observations]


WRONG_FORMS = {
    "no_dictionary": r"initial_state gave float32 of shape \(N,\) as its state, which must be a dictionary",
    "shared_state": r"initial_state gave float32 of shape \(\) as its state's 'age', which must be a tensor with N row",
    "bfloat16": r"initial_state gave bfloat16 of shape \(N,\) as its state's 'age', a type that cannot be saved",
    "two_results": r"transition did not return \(state, reward, terminated\)",
    "lost_state": r"the state's 'last' is bool of shape \(N,\) from initial_state, and missing from transition",
    "state_type": r"the state's 'age' is float32 of shape \(N,\) from initial_state, and float64 of shape",
    "reward_shape": r"transition gave a reward that is float32 of shape \(N, 1\), not a tensor of shape \(N,\)",
    "reward_number": "transition gave a reward that is float, not a tensor",
    "terminated_type": r"transition gave a terminated that is float32 of shape \(N,\), not a bool tensor",
    "info_number": "transition gave float as its info's 'cost', which must be a tensor",
    "obs_shape": r"'x' of the observation is float32 of shape \(N, 1\), where Box.* needs float32 of shape \(N, 2\)",
    "obs_type": r"'cell' of the observation is float32 of shape \(N,\), where Discrete\(3\) needs int64",
    "obs_missing": "'cell' of the observation is missing",
}


@pytest.mark.parametrize("fault", WRONG_FORMS)
def test_a_wrong_shape_or_type_is_named_at_the_first_step(fault):
    recipe = recipe_of("Spoilt", kwargs={"fault": fault})
    with pytest.raises(RunError, match=f"At the first step, {WRONG_FORMS[fault].replace('N', '3')}.* Mend Spoilt"):
        batch_of(recipe)
    with pytest.raises(RunError, match=WRONG_FORMS[fault].replace("N", "1")):
        one_by_one(recipe).step(np.zeros((3, 1), np.int64))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env.kwargs.fault=obs env.kwargs.at=0", "observe gave an observation with NaN"),
        ("env.info_keys=[price]", r"the environment's info has no price, which env.info_keys names \(it has cost\)"),
    ],
)
def test_a_bad_start_leaves_no_folder(words, message):
    with pytest.raises(RunError, match=f"At the first step, {message}"):
        train("algo=ppo", *tensor_env("Spoilt", fault="null"), *words.split(), "out=run")
    assert not Path("run").exists()


BAD_OBS = "gave an observation with NaN, infinity or a choice outside its space"
FUSSY = f"algo.encoder={{_target_:{tensor_envs.__name__}.FussyEncoder}}"
BAD_VALUES = {"obs": BAD_OBS, "choice": BAD_OBS, "reward": "gave a reward that is NaN", "info": "has NaN or infinity"}


@pytest.mark.parametrize(
    ("algo", "fault", "words"),
    [
        ("ppo", "obs", "env.normalize_obs=true engine=eager"),
        ("ppo", "choice", f"{FUSSY} engine=eager"),
        ("dqn", "obs", f"{FUSSY} engine=eager"),
        ("dqn", "reward", f"{FUSSY} algo.train_freq=1 engine=eager"),
        ("a2c", "choice", ""),
        ("ppo", "reward", "env.kwargs.box=true env.normalize_reward=true engine=eager"),
        ("sac", "reward", "env.kwargs.box=true env.clip_reward=true engine=eager"),
        ("td3", "obs", "env.kwargs.box=true env.normalize_obs=true engine=eager"),
        ("dqn", "info", "env.info_keys=[cost] engine=eager"),
        ("dqn", "reward", f"algo.agent={tensor_envs.__name__}.OneByOneOffPolicy engine=eager"),
    ],
)
def test_a_bad_value_is_named_with_its_step_and_never_saved(algo, fault, words):
    """Python sleeps through it, and through updates that follow it."""
    spoilt = [*tensor_env("Spoilt", fault=fault, at=17), "log.every_steps=0", "checkpoint.every_steps=30"]
    with pytest.raises(RunError, match=f"At step 34, environment 1 {BAD_VALUES[fault]}"):
        train(*small(algo), *spoilt, *words.split(), "out=run")
    assert (summary("run")["status"], checkpoint_steps("run")) == ("failed", [30])


def test_a_loss_that_is_nan_is_not_blamed_on_the_environment():
    words = [*tensor_env("Spoilt", fault="null", box=True), "algo.learning_rate=1e30", "log.every_steps=0", "steps=60"]
    with pytest.raises(RunError, match=r"NaN|not finite") as raised:
        train(*small("td3"), *words, "engine=eager")
    assert "Mend the environment" not in str(raised.value)


def test_the_manuals_example_works_as_written(monkeypatch, capsys):
    text = page("tensor-environments.md")
    Path("reach.py").write_text(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0], encoding="utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    for words in commands("tensor-environments.md"):
        assert main(words) == 0
    printed = "".join(capsys.readouterr())
    assert text.split("```text")[1].split("```")[0] in printed
    assert summary("reaching")["graphs"]["the collection"]["way"] != "eager"
    assert rows("reaching")[-1]["test/success_rate"] >= 0.9 and "rollout/distance" in rows("reaching")[-1]
