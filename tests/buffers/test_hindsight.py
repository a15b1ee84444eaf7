"""Hindsight replay: which goals a row gets, and what it is then paid."""

from collections import Counter

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from rlexp.buffers import Layout
from rlexp.buffers.hindsight import HindsightReplay
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.tasks.point_reach import PointReach
from tests.support import goal_envs
from tests.support.goal_envs import goal_env
from tests.support.running import small, train


def buffer_for(make_env, **settings):
    env = make_env()
    spaces = Spaces(env.observation_space, env.action_space)
    return HindsightReplay(
        Layout(spaces, 0.5, torch.device("cpu"), np.random.default_rng(0), make_env=make_env), **settings
    )


def line(**settings):
    """In one dimension, a row is (achieved_goal, desired_goal, observation)."""
    return buffer_for(lambda: PointReach(dimensions=1), **{"capacity": 100} | settings)


def step(episode, start, end, goal=-9.0, terminated=0.0, truncated=0.0, reward=-1.0):
    columns = {"obs": [start, goal, start], "next_obs": [end, goal, end], "action": [0.0], "reward": reward}
    columns |= {"terminated": terminated, "truncated": truncated}
    return {name: np.float32([value]) for name, value in columns.items()} | {"episode_id": np.array([episode])}


def drawn(buffer, count=6000):
    """How often each (s, s′, goal, reward, discount) came."""
    batch = buffer.sample(buffer.draw(count))
    assert (batch["obs"][:, 1] == batch["next_obs"][:, 1]).all()
    columns = batch["obs"][:, 0], batch["next_obs"][:, 0], batch["obs"][:, 1], batch["reward"], batch["discount"]
    return Counter(map(tuple, np.stack(columns, 1).tolist()))


def two_interleaved_episodes(buffer):
    for rows in (
        step(0, 0, 1),
        step(1, 10, 11),
        step(0, 1, 2),
        step(1, 11, 12, truncated=1),
        step(0, 2, 3, truncated=1),
    ):
        buffer.add(rows)
    return buffer


def test_future_goals_are_equally_likely_and_come_from_the_rows_own_episode():
    counts = drawn(two_interleaved_episodes(line()), 30_000)
    shares = {(s, s + 1, -9, -1, 0.5): 0.2 for s in (0, 1, 2, 10, 11)}
    for s, later in {0: [1, 2, 3], 1: [2, 3], 2: [3], 10: [11, 12], 11: [12]}.items():
        shares |= {(s, s + 1, g, *((0, 0) if g == s + 1 else (-1, 0.5))): 0.8 / len(later) for g in later}
    assert {row: count / 6000 for row, count in counts.items()} == pytest.approx(shares, rel=0.1)


def test_the_final_goal_and_the_share_of_real_rows():
    counts = drawn(two_interleaved_episodes(line(goal_selection_strategy="final", n_sampled_goal=2)))
    assert {(row[0], row[2]) for row in counts if row[2] != -9} == {(0, 3), (1, 3), (2, 3), (10, 12), (11, 12)}
    assert sum(count for row, count in counts.items() if row[2] == -9) == 2000


@pytest.mark.parametrize("length", [3, 9])
def test_a_ring_that_wraps_keeps_each_rows_future(length):
    buffer = line(capacity=4, goal_selection_strategy="final")
    for episode in range(2):
        for t in range(length):
            buffer.add(step(episode, 20 * episode + t, 20 * episode + t + 1, truncated=t == length - 1))
    newest = [20 * episode + t for episode in range(2) for t in range(length)][-4:]
    assert {(row[0], row[2]) for row in drawn(buffer) if row[2] != -9} == {(s, s // 20 * 20 + length) for s in newest}


def test_an_episode_is_drawn_from_once_it_ends_or_is_long():
    buffer = line(longest_episode=3)
    for t in range(5):
        assert buffer.can_draw == (t >= 3)
        buffer.add(step(0, t, t + 1))
    assert {row[2] for row in drawn(buffer)} == {-9, 1, 2, 3}


def test_a_step_that_ended_the_task_stays_terminal_without_compute_terminated():
    buffer = buffer_for(goal_envs.Ball, capacity=9)
    rows = dict.fromkeys(("obs", "next_obs"), np.float32([[0, 0, 1, 1]])) | {"action": np.zeros((1, 2))}
    buffer.add(step(0, 0, 0, terminated=1) | rows)
    batch = buffer.sample(buffer.draw(5))
    assert (batch["reward"].tolist(), batch["discount"].tolist()) == ([0, 0, 0, 0, -1], [0] * 5)


def play(buffer, env, steps):
    """One episode with a constant action, stored as an agent would."""
    spaces = Spaces(env.observation_space, env.action_space)
    rows = spaces.observation.rows(steps + 1)
    spaces.observation.encode(env.reset(seed=3)[0], rows[0])
    for t in range(steps):
        observation, reward, terminated, _, _ = env.step(np.float32([0.3, 0.4]))
        spaces.observation.encode(observation, rows[t + 1])
        scalars = step(0, 0, 0, reward=reward, terminated=terminated, truncated=t == steps - 1)
        buffer.add(scalars | {"obs": rows[t : t + 1], "next_obs": rows[t + 1 : t + 2], "action": spaces.action.rows(1)})
    return rows


def test_discrete_goals_reach_the_environment_as_its_own_values():
    buffer = buffer_for(goal_envs.Counter, capacity=9)
    play(buffer, goal_envs.Counter(), 3)
    ends = {(reward, discount) for *_, reward, discount in drawn(buffer)}
    relabelled = {(1111, 0), (1112, 0.5), (1113, 0.5), (1212, 0), (1213, 0.5), (1313, 0)}
    assert ends == relabelled | {(1118, 0.5), (1218, 0.5), (1318, 0)}


@pytest.mark.parametrize(("reward", "camera"), [("batched", True), ("one_number", False), ("one_goal", False)])
def test_each_way_of_writing_compute_reward_and_rows_with_images(reward, camera, caplog):
    make_env = lambda: goal_envs.Ball(reward, camera)  # noqa: E731
    buffer = buffer_for(make_env, capacity=9, goal_selection_strategy="final")
    play(buffer, make_env(), 8)
    draws = buffer.draw(200)
    batch = buffer.sample(draws)
    goals = batch["next_obs"][:, 9:].copy().view(np.float32) if camera else batch["next_obs"]
    distance = np.linalg.norm(goals[:, :2] - goals[:, 2:], axis=1)[:160]
    np.testing.assert_allclose(distance, 0.1 * (7 - draws["index"][:160]), atol=1e-5)
    clear = abs(distance - 0.2) > 0.01
    assert (batch["reward"][:160] == -1.0 * (distance > 0.2))[clear].all()
    assert (batch["discount"] == 0.5).all() and not caplog.text


def test_rows_on_a_device_are_relabelled_as_on_the_host(monkeypatch):
    on_host = two_interleaved_episodes(line())
    monkeypatch.setattr("rlexp.buffers.replay.place", lambda *arguments: torch.device("cpu"))
    draws = on_host.draw(50)
    tensors = {name: torch.from_numpy(values) for name, values in draws.items()}
    for name, values in two_interleaved_episodes(line()).sample(tensors).items():
        np.testing.assert_array_equal(values.numpy(), on_host.sample(draws)[name])


def test_a_wrapper_that_changes_rewards_is_pointed_out():
    result = train(*small("ddpg"), *goal_env("Ball"), "buffer=her", "env.wrappers=[tests.support.goal_envs.Doubled]")
    assert (result.folder / "run.log").read_text().count("compute_reward disagrees") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env=Pendulum"], "buffer=her needs a goal environment"),
        (["buffer.n_step=3"], "buffer.n_step must be 1 with buffer=her"),
        (["algo=sarsa", "env=PointReachDiscrete"], "cannot give next actions"),
        (["env.frame_stack=2"], "Set env.frame_stack=1"),
        (goal_env("Ball", reward="none_at_all"), "has no compute_reward"),
        (goal_env("Ball", reward="from_info"), "reads 'effort' from info"),
        (["backend=sb3"], "For buffer=her, use backend=rlexp"),
        (["env.kwargs.dimensions=0"], "dimensions must be a whole number"),
    ],
)
def test_refusals(words, message):
    with pytest.raises(RequestError, match=message):
        train("algo=sac", "env=PointReach", "buffer=her", *words)


@pytest.mark.parametrize("name", ["PointReach-v0", "PointReachDiscrete-v0"])
def test_the_built_in_task_keeps_the_convention_and_can_be_solved(name):
    with gymnasium.make(name) as env:
        check_env(env.unwrapped, skip_render_check=True)
        for seed in range(20):
            seen, ended = env.reset(seed=seed)[0], False
            while not ended:
                way = seen["desired_goal"] - seen["achieved_goal"]
                action = np.argmax([*way, *-way]) if "Discrete" in name else (10 * way).clip(-1, 1)
                seen, reward, ended, cut, info = env.step(action)
                assert reward == env.unwrapped.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
                assert not cut and info["is_success"] == ended == (reward == 0)
