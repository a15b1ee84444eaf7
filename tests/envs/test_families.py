"""Real environments of each family. Box2D's and MuJoCo's exact resume is with the other tests of resuming."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import rlexp
from rlexp.config.library import Library
from rlexp.core.errors import RequestError
from rlexp.envs import EnvRecipe, Envs, Locomotion
from rlexp.envs.atari import AtariSettings
from rlexp.envs.registry import find_spec
from tests.support.running import rows, small, train
from tests.support.stopping import assert_same_run, stop_at


def test_every_short_name_is_an_id_that_is_not_retired():
    library = Library()
    for name in library.options("env"):
        values = library.load(f"env/{name}")
        env_id = values.get("env", values)["id"]
        assert env_id.endswith(find_spec(env_id).id) and find_spec(env_id.rpartition("-v")[0]) is find_spec(env_id)


@pytest.mark.parametrize(
    ("algo", "env"),
    [("a2c", "Acrobot"), ("q_table", "FrozenLake"), ("a2c", "LunarLanderContinuous"), ("a2c", "Ant")],
)
def test_a_family_trains_and_its_policy_plays(algo, env):
    result = train(*small(algo), f"env={env}", "steps=50", "test.episodes=1")
    with rlexp.load_env(result.folder) as played:
        assert result.updates and played.action_space.contains(
            rlexp.load_policy(result.folder)(played.reset(seed=0)[0])
        )


def play_atari(game, actions, **settings):
    envs = Envs(EnvRecipe(f"ALE/{game}-v5", **settings), seed=0)
    envs.reset()
    steps = [envs.step(np.array([[next(actions)]]))]
    while not steps[-1].finished:
        steps.append(envs.step(np.array([[next(actions)]])))
    envs.close()
    return steps


def test_an_atari_agent_learns_from_lives_and_signs_and_the_return_is_the_whole_games():
    steps = play_atari("SpaceInvaders", iter(lambda: 1, None))
    (game,), learned = steps[-1].finished, [step.reward.item() for step in steps]
    assert (
        set(learned) == {0, 1} and game.reward >= 5 * sum(learned) and game.reward % 5 == 0
    )  # an alien pays 5 or more
    assert sum(step.terminated.item() for step in steps) == 3 and steps[-1].infos[0]["lives"] == 0
    assert game.length == len(steps)
    first, second = (step.obs.reshape(4, 84, 84) for step in steps[100:102])
    assert first.dtype == np.uint8 and (first[1:] == second[:3]).all() and (first[3] != second[3]).any()
    frames = [step.infos[0]["episode_frame_number"] for step in steps[:2]]
    assert frames[1] - frames[0] == 4 and 12 < frames[0] <= 30 + 12


def test_breakout_is_served_for_an_agent_that_never_fires_and_its_settings_can_be_changed():
    settings = {"atari": AtariSettings(terminal_on_life_loss=False, screen_size=42), "frame_stack": 2}
    steps = play_atari("Breakout", iter(lambda: 0, None), max_episode_steps=1000, **settings)
    assert [step.terminated.item() for step in steps] == [0] * (len(steps) - 1) + [1]
    assert steps[0].obs.size == 2 * 42 * 42
    assert len(play_atari("Breakout", iter(lambda: 0, None), max_episode_steps=7)) == 7


PONG = ["env=Pong", "env.n_envs=1", "env.max_episode_steps=null", "algo.batch_size=4", "steps=36", "log.every_steps=8"]


def test_dqn_on_pong_resumes_exactly():
    words = [*small("dqn"), *PONG, "buffer.capacity=25"]
    assert train(*words, "out=unbroken").updates == 4
    stop_at([27], *words)
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")


def test_ppo_on_pong_and_its_policy_in_the_environment_that_it_names():
    result = train(*small("ppo"), *PONG, "steps=12", "algo.n_epochs=1", "test.episodes=1", "eval.max_episode_steps=5")
    assert (result.updates, rows(result.folder)[-1]["test/mean_ep_length"]) == (3, 5)
    with rlexp.load_env(result.folder) as env:
        assert rlexp.load_policy(result.folder)(env.reset(seed=0)[0]) in range(6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env.kwargs.frameskip=4", "Use env.atari.frame_skip"),
        ("env.kwargs.obs_type=ram", "Set env.atari=false"),
        ("env.atari.noops=1", "Did you mean noop_max"),
        ("env=CartPole env.atari=true", "env.atari is for Atari games"),
    ],
)
def test_mistakes_with_atari(words, message):
    with pytest.raises(RequestError, match=message):
        train("algo=dqn", "env=Pong", *words.split())


def test_locomotion_records_actions_and_the_distance_and_can_append_the_position():
    env = Locomotion(gymnasium.make("HalfCheetah-v5", max_episode_steps=5), append_position=True, every=3)
    body = env.unwrapped
    body.mujoco_renderer = SimpleNamespace(viewer=SimpleNamespace(cam=SimpleNamespace(lookat=np.zeros(3))))
    for _ in range(2):
        obs, _ = env.reset(seed=0)
        assert (
            env.observation_space.shape == (18,)
            and env.observation_space.contains(obs)
            and obs[-1] == body.data.qpos[0]
        )
        steps = [env.step(np.arange(6) / 8) for _ in range(5)]
        x, motors = steps[-1][4]["x_position"], {f"debug/motor_{i}": i / 8 for i in range(6)}
        assert [step[4].get("metrics") for step in steps] == [motors, None, None, motors, {"debug/body_x": x}]
        assert steps[-1][0][-1] == x == body.mujoco_renderer.viewer.cam.lookat[0]


def test_locomotion_in_a_run_and_with_a_position_of_ones_own(monkeypatch):
    wrapper = "env.wrappers=[rlexp.envs.Locomotion]"
    row = rows(train(*small("a2c"), "env=Hopper", wrapper, "log.every_steps=0", "eval.every_steps=200").folder)[-1]
    assert {"debug/body_x", "debug/motor_2", "eval/body_x"} <= set(row)
    with pytest.raises(RequestError, match="position of MuJoCo bodies"):
        train(*small("a2c"), wrapper)
    monkeypatch.setattr("tests.support.running.cart", lambda env, plus: plus + 0 * env.state[0], raising=False)
    own = "env.wrappers=[{_target_:rlexp.envs.Locomotion,position:{_target_:tests.support.running.cart,plus:3}}]"
    folder = train(*small("a2c"), own, "log.every_steps=0").folder
    assert rows(folder)[-1]["debug/body_x"] == 3
    (folder / "config.yaml").unlink()
    with pytest.raises(RequestError, match=r"outside rlexp: tests.support.running.cart\. "):
        rlexp.load_env(folder)
