"""`env.vector=native`."""

import re
import shlex
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlexp
from rlexp.core.errors import RequestError, RunError
from rlexp.envs import EnvRecipe, Envs
from rlexp.envs.atari import AtariSettings
from rlexp.envs.native import NativeEnvs
from tests.support import batched_envs, forks
from tests.support.batched_envs import assert_true_transitions, batched
from tests.support.parts import advance, trainer_of
from tests.support.running import ROOT, rows, small, train
from tests.support.stopping import LOGGED, SignalAt, assert_same_run, callbacks, part, summary

NATIVE = ["env.vector=native", "env.max_episode_steps=null", "env.n_envs=3"]
MODES = ["NextStep", "SameStep", "Disabled"]


def play(name, n=3, count=30, settings=None, **kwargs):
    recipe = EnvRecipe(f"{batched_envs.__name__}:{name}", n, kwargs, vector="native", **settings or {})
    actions = np.random.default_rng(0).integers(2, size=(count, n, 1))
    with closing(NativeEnvs(recipe, seed=0)) as envs:
        envs.whole_infos = False
        envs.reset()
        return [envs.step(action) for action in actions], actions


def said(folder):
    return (Path(folder) / "run.log").read_text()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("gymnasiums", {}), ("gymnasiums", {"copy": False}), ("Clocks", {}), ("Clock-v0", {"device": "cpu"})],
)
def test_every_row_is_a_true_transition_and_each_episodes_figures_are_its_own(name, kwargs, n, mode):
    steps, actions = play(name, n, settings={"info_keys": {"cost": "last"}}, mode=mode, **kwargs)
    assert_true_transitions(steps, actions)
    assert any(step.envs is not None for step in steps) == (mode == "NextStep" and n > 1)
    for step in steps:
        for episode in step.finished:
            terminated = step.terminated[step.rows_of(np.arange(n)) == episode.env_index].item()
            assert (episode.figures, episode.success) == ({"cost": 2 * episode.length}, terminated)


@pytest.mark.parametrize(
    ("name", "kwargs", "autoreset"),
    [
        ("wrapped", {}, None),
        ("Pendulum", {}, None),
        ("Clocks", {"declares": False}, None),
        ("Clocks", {"declares": False, "mode": "SameStep", "device": "cpu"}, None),
        ("Clocks", {"declares": False, "mode": "SameStep"}, "same_step"),
        ("Clocks", {"declares": False, "mode": "Disabled"}, "disabled"),
    ],
)
def test_the_mode_is_found_or_guessed_or_given(name, kwargs, autoreset):
    assert_true_transitions(*play(name, settings={"autoreset": autoreset}, **kwargs))


@pytest.mark.parametrize("keeps_final", ["true", "false"])
def test_a_wrong_guess_at_the_mode_stops_the_run(keeps_final):
    kwargs = f"env.kwargs={{mode:SameStep,declares:false,keeps_final:{keeps_final}}}"
    with pytest.raises(RunError, match=r"env\.autoreset=same_step says so"):
        train(*small("a2c"), *NATIVE, batched("Clocks"), kwargs)


def test_lost_final_observations_are_said_before_the_first_step_and_never_come_from_the_next_episode():
    kwargs = {"mode": "SameStep", "declares": False, "keeps_final": False}
    assert_true_transitions(*play("Clocks", settings={"autoreset": "same_step"}, **kwargs), lost_finals=True)
    words = [*small("a2c"), *NATIVE, batched("Clocks"), "env.kwargs={mode:SameStep,keeps_final:false}"]
    doubted = train(*words, "env.kwargs.declares=false", "env.autoreset=same_step", "steps=3")
    assert "may lose final observations" in said(doubted.folder)
    for way in ("native", "sync"):
        doubts = ["env.kwargs.declares=false", "env.autoreset=same_step", f"env.vector={way}", "test.episodes=1"]
        assert said(train(*words, *doubts, "steps=12").folder).count("bootstraps from") == 1
    assert said(train(*words, "steps=60").folder).count('no "final_obs" in its info') == 1  # it broke its promise
    assert "final" not in said(train(*words, "env.kwargs.keeps_final=true", "steps=60").folder).partition("Finish")[0]


def test_a_replay_buffer_holds_no_reset_step_and_its_spans_stay_in_their_episodes():
    words = ["buffer.n_step=2", "algo.gamma=0.5", "env.normalize_obs=false"]
    trainer = trainer_of(*small("dqn"), *NATIVE, batched("Clocks"), *words)
    steps, buffer = advance(trainer, 30), trainer.agent.buffer
    assert buffer.size == trainer.agent.progress.steps == sum(len(step.reward) for step in steps) < 90
    obs, next_obs, action, reward = (buffer.columns[x][: buffer.size] for x in ("obs", "next_obs", "action", "reward"))
    assert (next_obs - obs == [0, 0, 1]).all() and (reward == next_obs[:, 2] + action[:, 0]).all()
    spans = buffer.sample({"index": np.arange(buffer.size - 6)})
    length = np.minimum(2, 3 + spans["obs"][:, 0] - spans["obs"][:, 2])
    assert (spans["next_obs"] - spans["obs"] == length[:, None] * [0, 0, 1]).all()


def test_a_rollout_holds_each_environments_true_steps_in_order():
    trainer = trainer_of(*small("ppo"), *NATIVE, batched("Clocks"))
    agent, seen = trainer.agent, []
    learn = agent.learn
    agent.learn = lambda: (seen.append({name: x.copy() for name, x in agent.rollout.columns.items()}), learn())
    advance(trainer, 50)
    assert len(seen) == 3
    for columns in seen:
        obs, next_obs = columns["obs"], columns["next_obs"]
        ended = (columns["terminated"] + columns["truncated"])[:-1] > 0
        assert (next_obs - obs == [0, 0, 1]).all() and (obs[..., 0] == [0, 1, 2]).all()
        assert (columns["reward"] == next_obs[..., 2] + columns["action"][..., 0]).all()
        assert (obs[1:][~ended] == next_obs[:-1][~ended]).all() and not obs[1:, :, 2][ended].any()


class Nested(gymnasium.Env):
    """It shows its last action."""

    action_space = spaces.Dict(gear=spaces.Discrete(3, start=-1), keys=spaces.MultiBinary(2))
    observation_space = spaces.Dict(last=action_space, rest=spaces.Tuple([spaces.Box(0, 255, (1, 4, 4), np.uint8)]))

    def reset(self, *, seed=None, options=None):
        self._t = 0
        return {"last": {"gear": 0, "keys": np.zeros(2, np.int8)}, "rest": (np.zeros((1, 4, 4), np.uint8),)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self._t += 1
        return {"last": action, "rest": (np.full((1, 4, 4), self._t, np.uint8),)}, -2.5, False, self._t == 3, {}


class Mirror(gymnasium.Env):
    observation_space, action_space = spaces.Box(-9, 9, (2, 1), np.float64), spaces.Box(-0.5, 0.5, (2, 1))

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1)), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action / 3.0, action.sum(), True, False, {}


@pytest.mark.parametrize("kind", [Nested, Mirror])
def test_spaces_and_clipped_rewards_are_as_under_sync(kind, monkeypatch):
    def batch(num_envs):
        return gymnasium.vector.SyncVectorEnv([kind] * num_envs, autoreset_mode="SameStep")

    spec = gymnasium.envs.registration.EnvSpec("Both-v0", kind, vector_entry_point=batch)
    monkeypatch.setitem(gymnasium.registry, "Both-v0", spec)
    both, rng = (
        [way(EnvRecipe("Both-v0", 2, clip_reward=True), 0) for way in (Envs, NativeEnvs)],
        np.random.default_rng(0),
    )
    for envs in both:
        envs.reset()
    for _ in range(7):
        actions = both[0].spaces.action.random_rows(2, rng)
        expected, found = (envs.step(actions) for envs in both)
        for name in ("obs", "reward", "next_obs", "terminated", "truncated"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
        assert found.finished == expected.finished


def test_gymnasiums_batched_cart_pole_counts_only_real_steps_and_is_evaluated_one_by_one():
    words = [*small("ppo"), "env.vector=native", "env.n_envs=4", "env.max_episode_steps=5", "test.episodes=2"]
    result = train(*words, "env.normalize_obs=true", "env.normalize_reward=true")
    last = rows(result.folder)[-1]
    assert (result.steps, summary(result.folder)["episodes"]) == (200, 40)
    assert last["rollout/ep_rew_mean"] == last["rollout/ep_len_mean"] == last["test/mean_reward"] == 5


def stop(*words):
    """Steps that leave rows out do not land on a chosen count."""
    with pytest.raises(rlexp.core.errors.Interrupted):
        train(*words, "out=stopped", callbacks(part(SignalAt, steps=[94, 95, 96])))
    assert summary("stopped")["steps"] < 97


@pytest.mark.parametrize(("algo", "mode"), [("ppo", "NextStep"), ("dqn", "NextStep"), ("a2c", "SameStep")])
@pytest.mark.one_in(3)
def test_with_a_state_dict_a_resume_is_exact(algo, mode):
    words = [*small(algo), *LOGGED, *NATIVE, batched("SavedClocks"), f"env.kwargs.mode={mode}", "env.info_keys=[cost]"]
    words += ["env.normalize_obs=true", "env.normalize_reward=true"]
    train(*words, "out=unbroken")
    stop(*words)
    rlexp.resume("stopped", "callbacks=[]")
    assert_same_run("unbroken", "stopped")
    assert "exact" not in said("stopped") and "differ" not in said("stopped")


def test_without_one_the_run_says_so_at_the_start_and_at_the_resume():
    stop(*small("ppo"), *NATIVE, batched("Clocks"), "log.every_steps=0")
    assert "A resume will not be exact" in said("stopped") and "will differ" not in said("stopped")
    assert rlexp.resume("stopped", "callbacks=[]").steps >= 200
    assert "all its episodes start anew, and this run will differ" in said("stopped")
    assert 3 < rows("stopped")[-1]["rollout/ep_len_mean"] < 5


def test_a_task_that_is_only_a_batch_is_chosen_by_auto_unless_a_setting_needs_single_environments():
    words = [*small("a2c"), "env.max_episode_steps=null", batched("Clocks"), "steps=24", "test.episodes=2"]
    folder = train(*words).folder
    assert "env.vector=native steps 2" in said(folder) and rows(folder)[-1]["test/mean_ep_length"] == 3
    with rlexp.load_env(folder) as env:
        env.reset(seed=0)
        assert [env.step(1)[1:4] for _ in range(3)] == [(2, False, False), (3, False, False), (4, False, True)]
    folder = train(*words, "env.frame_stack=2").folder
    assert "one after another, because of env.frame_stack" in said(folder)
    assert rlexp.load_policy(folder).spaces.observation.width == 6


def test_stable_baselines3_trains_where_no_row_misses_a_step():
    words = [*small("a2c"), *NATIVE, batched("Clocks"), "backend=sb3", "steps=36"]
    assert train(*words, "env.kwargs.mode=Disabled").updates == 1
    with pytest.raises(RequestError, match="Stable-Baselines3 needs every environment in every step"):
        train(*words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=Acrobot", "has no batched version"),
        (
            "env.frame_stack=2 env.wrappers=[gymnasium.wrappers.Autoreset]",
            "cannot honour env.wrappers, env.frame_stack",
        ),
        ("env.autoreset=disabled", "declares its own autoreset mode"),
        ("env=Pong env.atari=false", "cannot honour env.atari"),
        ("env=Pong env.kwargs.difficulty=1", "Unknown key difficulty in the batched ALE/Pong-v5"),
        ("eval.env.vector=native test.episodes=1", "sync or async, not native"),
        ("env.vector=auto env.workers=2000", "env.workers=2000 is too many"),
        (f"{batched('Clocks')} env.max_episode_steps=5", "Unknown key max_episode_steps"),
        (f"{batched('Clocks')} env.kwargs.mood=1", "Did you mean mode"),
        (batched("nothing"), "has no single_observation_space"),
        ("env=os:getcwd", "Unknown key num_envs .* A single environment needs a registered id"),
        (batched("always_four"), "made 4 environments, not 3"),
    ],
)
def test_what_cannot_work_is_refused_by_name(words, message):
    with pytest.raises(RequestError, match=message):
        train(*small("a2c"), *NATIVE, *words.split(), "out=run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan_obs", "environment 1 gave an observation with NaN"),
        ("nan_reward", "environment 1 gave the reward nan"),
        ("few_rows", r"the observation is float32 of shape \(2, 3\), not numbers in 3 rows"),
        ("wide", r"the observation is float32 of shape \(3, 6\), where Box"),
        ("one_reward", "the environment's reward is float64 of shape .., not 3 numbers"),
        ("old_gym", "the environment's step did not return"),
        ("infos", "the environment's step did not return .* one dictionary as the info"),
    ],
)
def test_a_bad_result_is_named_with_its_step(fault, message):
    with pytest.raises(RunError, match=f"At step 6, {message}"):
        train(*small("a2c"), *NATIVE, batched("Clocks"), f"env.kwargs.fault={fault}")


def play_atari(game, action, games=1, n=1, **settings):
    steps = []
    with closing(NativeEnvs(EnvRecipe(f"ALE/{game}-v5", n, vector="native", **settings), seed=0)) as envs:
        envs.reset()
        while sum(len(step.finished) for step in steps) < games:
            steps.append(envs.step(np.full((n, 1), action)))
    return steps


def test_an_atari_agent_learns_from_lives_and_signs_and_the_return_is_the_whole_games():
    steps = play_atari("SpaceInvaders", 1)
    (game,), learned = steps[-1].finished, [step.reward.item() for step in steps]
    assert set(learned) == {0, 1} and game.reward >= 5 * sum(learned) and game.reward % 5 == 0
    assert sum(step.terminated.item() for step in steps) == 3 and game.length == len(steps)


@pytest.mark.parametrize(("fire", "flags", "terminations"), [(True, True, 5), (True, False, 1), (False, True, 0)])
def test_each_life_in_breakout_is_served_for_an_agent_that_never_fires(fire, flags, terminations):
    settings = AtariSettings(terminal_on_life_loss=flags, fire=fire)
    steps = play_atari("Breakout", 0, max_episode_steps=400, atari=settings)
    assert sum(step.terminated.item() for step in steps) == terminations and (len(steps) < 400) == fire


@pytest.mark.parametrize("limit", [2, 6])
def test_ataris_stacks_begin_with_the_first_frame_repeated_and_end_with_the_last(limit):
    steps = play_atari("Pong", 2, games=4, n=2, max_episode_steps=limit)
    assert [step.truncated.all() for step in steps] == ([False] * (limit - 1) + [True]) * 2
    for t, step in enumerate(steps):
        before, after = step.obs.reshape(2, 4, -1), step.next_obs.reshape(2, 4, -1)
        assert (before[:, 1:] == after[:, :3]).all() and after.any(2).all()
        assert (before == (before[:, :1] if t % limit == 0 else steps[t - 1].next_obs.reshape(2, 4, -1))).all()
    zeros_first = play_atari("Pong", 2, max_episode_steps=1, frame_style="sb3")[0].obs.reshape(4, -1)
    assert zeros_first.any(1).tolist() == [False, False, False, True]


def test_ataris_screen_is_the_one_that_evaluation_shows():
    settings = {"atari": AtariSettings(noop_max=0, fire=False), "max_episode_steps": 12, "frame_stack": 1}
    recipe = EnvRecipe("ALE/Pong-v5", **settings)
    with closing(Envs(recipe, 0)) as single, closing(NativeEnvs(recipe, 0)) as batch:
        assert batch.spaces.matches(single.spaces)
        single.reset(), batch.reset()
        for _ in range(10):
            expected, found = (envs.step(np.zeros((1, 1), int)).next_obs.astype(int) for envs in (single, batch))
    assert np.abs(found - expected).mean() < 1


def test_dqn_on_pong_stores_each_frame_once_and_is_evaluated_on_gymnasiums_own():
    words = [*small("dqn"), "env=Pong", "env.vector=native", "env.max_episode_steps=8", "algo.batch_size=4"]
    trainer = trainer_of(*words, "algo.learning_starts=99")
    steps = advance(trainer, 20)
    stored = trainer.agent.buffer.state_dict()["columns"]
    assert len(stored["frames"]) <= 40 + 6 and stored["frames"].any(1).all()
    assert (trainer.agent.buffer.columns["obs"][:40] == np.concatenate([step.obs for step in steps])).all()
    result = train(*words, "steps=28", "test.episodes=1")
    assert result.updates and rows(result.folder)[-1]["test/mean_ep_length"] == 8


def test_the_manuals_batch_works_as_written():
    page = (ROOT / "docs" / "many-environments.md").read_text(encoding="utf-8")
    Path("walkers.py").write_text(page.split("`walkers.py`:\n\n```python\n")[1].split("```")[0], encoding="utf-8")
    (line,) = re.findall(r"^rlexp (.*walkers.*)", page, re.MULTILINE)
    assert "Warning" not in forks.run(*shlex.split(line))
    assert rows("walking")[-1]["test/success_rate"] >= 0.9
