import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlexp.buffers import Layout, PrioritizedReplay, Replay, replay
from rlexp.buffers.sum_tree import SumTree
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError, RunError
from rlexp.core.schedules import Constant
from rlexp.core.transitions import Column, Transitions

SPACES = Spaces(spaces.Box(-1e6, 1e6, (1,)), spaces.Discrete(10**6))


def layout(**options):
    return Layout(SPACES, 0.5, torch.device("cpu"), np.random.default_rng(0), **options)


def rows(rewards, endings=None, episode_id=0, first=0):
    """Row i has observation and action i, and successor i + 0.5. An ending is `.`, `d` or `u` (cut off)."""
    endings, numbers = endings or "." * len(rewards), first + np.arange(len(rewards))[:, None]
    return Transitions(
        obs=numbers.astype("f"),
        action=numbers,
        reward=np.array(rewards, "f"),
        next_obs=numbers.astype("f") + 0.5,
        terminated=np.array([end == "d" for end in endings], "f"),
        truncated=np.array([end == "u" for end in endings], "f"),
        episode_id=np.zeros(len(rewards), np.int64) + episode_id,
    )


@pytest.fixture(params=["numpy", "tensors"])
def on_device(request, monkeypatch):
    """With `tensors`, buffers take the path that they take on a GPU. Gives a way to pass draws to them."""
    if request.param == "numpy":
        return lambda array: array
    monkeypatch.setattr(replay, "place", lambda *arguments: torch.device("cpu", 0))
    return torch.from_numpy


def sample(buffer, draws, on_device):
    batch = buffer.sample({name: on_device(np.asarray(value)) for name, value in draws.items()})
    return {name: np.asarray(value) for name, value in batch.items()}


def test_three_step_targets(on_device):
    buffer = Replay(layout(), capacity=10, n_step=3)
    buffer.extend(rows([1, 2, 4, 8, 2, 4, 6], "...u.d.", [0, 0, 0, 0, 1, 1, 2]))
    batch = sample(buffer, {"index": np.arange(7)}, on_device)
    bootstrap = 10 * (batch["next_obs"][:, 0] + 0.5)
    assert batch["reward"].tolist() == [3, 6, 8, 8, 4, 4, 6]
    assert batch["discount"].tolist() == [0.125, 0.125, 0.25, 0.5, 0, 0, 0.5]
    assert (batch["reward"] + batch["discount"] * bootstrap).tolist() == [6.75, 11, 18, 28, 4, 4, 41]


def expected_span(history, row, n_step, next_action):
    """The slow way: follow the row's episode through all that was ever added."""
    episode = [i for i in range(row, len(history)) if history[i][0] == history[row][0]]
    usable = len(episode) - (next_action and history[episode[-1]][1] != "d")
    span = episode[: min(n_step, usable)]
    if not span:
        return None
    ended = history[span[-1]][1] == "d"
    following = episode[len(span)] if next_action and not ended else None
    return sum(0.5**j * i for j, i in enumerate(span)), 0.0 if ended else 0.5 ** len(span), span[-1] + 0.5, following


@given(
    endings=st.text("....du", min_size=3, max_size=45),
    n_envs=st.integers(1, 3),
    capacity=st.integers(4, 20),
    n_step=st.integers(1, 4),
    next_action=st.booleans(),
    kind=st.sampled_from([Replay, PrioritizedReplay]),
)
def test_spans_follow_their_own_episode_round_the_ring(endings, n_envs, capacity, n_step, next_action, kind):
    buffer = kind(layout(next_action=next_action), capacity=capacity, n_step=n_step)
    history, episodes = [], list(range(n_envs))
    for start in range(0, len(endings) - n_envs + 1, n_envs):
        step = endings[start : start + n_envs]
        buffer.add(rows(range(start, start + n_envs), step, episodes, start))
        history += zip(episodes, step, strict=True)
        episodes = [episode + n_envs * (end != ".") for episode, end in zip(episodes, step, strict=True)]
    kept = range(max(0, len(history) - capacity), len(history))
    spans = {row: span for row in kept if (span := expected_span(history, row, n_step, next_action))}
    assert buffer.can_draw == bool(spans)
    if spans:
        batch = buffer.sample(buffer.draw(400))
        assert set(batch["action"][:, 0].tolist()) == set(spans)
        for i, row in enumerate(batch["action"][:, 0]):
            reward, discount, next_obs, following = spans[row]
            assert (batch["reward"][i], batch["discount"][i], batch["next_obs"][i, 0]) == (reward, discount, next_obs)
            assert following is None or batch["next_action"][i, 0] == following


def test_rows_are_copied_and_the_oldest_are_overwritten(on_device):
    buffer, given_rows = Replay(layout(), capacity=3), rows(range(8))
    buffer.extend(given_rows)
    given_rows["reward"][:] = -1
    batch = sample(buffer, buffer.draw(100), on_device)
    assert (buffer.size, set(batch["reward"].tolist()), batch["action"].dtype) == (3, {5, 6, 7}, np.int64)


@pytest.mark.parametrize("kind", [Replay, PrioritizedReplay])
def test_an_empty_buffer_cannot_be_drawn_from(kind):
    buffer = kind(layout(), capacity=8)
    buffer.extend(rows(range(5)))
    buffer.draw(1)
    buffer.reset()
    with pytest.raises(RunError, match="no row"):
        buffer.draw(1)
    buffer.add(rows([9]))
    assert set(buffer.sample(buffer.draw(50))["reward"]) == {9}


def test_the_sweep_sampler_goes_through_all_rows_in_order():
    buffer = Replay(layout(), capacity=8, sampler="sweep")
    buffer.extend(rows(range(5)))
    assert [buffer.draw(3)["index"].tolist() for _ in range(3)] == [[0, 1, 2], [3, 4, 0], [1, 2, 3]]


def test_extra_columns_come_back_with_their_rows():
    buffer = Replay(layout(extras={"cost": Column((2,))}), capacity=8)
    buffer.extend(rows([1, 2]) | {"cost": np.array([[1, 1], [2, 2]])})
    batch = buffer.sample(buffer.draw(20))
    assert (batch["cost"] == batch["reward"][:, None]).all()


def test_a_buffer_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(RequestError, match=r"would need 36,000\.0 GB"):
        Replay(layout(), capacity=10**12)


def prioritised(on_device):
    buffer = PrioritizedReplay(layout(), capacity=100, alpha=0.5, beta=Constant(1.0), epsilon=1e-12)
    buffer.extend(rows([0, 1, 2]))
    buffer.draw(1)
    buffer.reprioritise(on_device(np.arange(3)), on_device(np.array([1, -4, 9], "f")))
    return buffer


def test_priorities_give_probabilities_and_weights(on_device):
    batch = sample(prioritised(on_device), {"uniform": (np.arange(600) + 0.5) / 600, "beta": 1.0}, on_device)
    assert np.bincount(batch["index"]).tolist() == [100, 200, 300]
    assert batch["weight"][[0, 100, 300]] == pytest.approx([1, 1 / 2, 1 / 3])


def test_a_new_row_gets_the_largest_priority_so_far(on_device):
    buffer = prioritised(on_device)
    buffer.reprioritise(on_device(np.array([2, 2])), on_device(np.array([4, 1], "f")))  # twice: the larger wins
    buffer.add(rows([3]))
    assert buffer.state_dict()["priorities"] == pytest.approx([1, 2, 2, 3])


def test_beta_rises_to_one_over_the_run():
    buffer = PrioritizedReplay(layout(), capacity=4)
    buffer.add(rows([0]))
    assert [buffer.draw(1, remaining)["beta"] for remaining in (1, 0.5, 0)] == pytest.approx([0.4, 0.7, 1])


def test_a_nan_error_leaves_the_tree_usable(on_device):
    buffer = prioritised(on_device)
    buffer.reprioritise(on_device(np.array([1])), on_device(np.array([np.nan], "f")))
    assert sample(buffer, buffer.draw(50), on_device)["index"].max() < 3


@given(st.integers(1, 3000), st.integers(0, 1000), st.sampled_from([None, torch.device("cpu")]))
def test_the_tree_finds_what_a_running_sum_finds(size, seed, device):
    rng, convert = np.random.default_rng(seed), torch.from_numpy if device else np.asarray
    weights = rng.integers(0, 3, size) * rng.random(size)
    weights[rng.integers(size)] = 1.0
    tree, uniform = SumTree(size, device), np.array([*rng.random(50), 0.0, np.nextafter(1, 0)])
    tree.set(convert(np.arange(size)), convert(weights))
    found = np.asarray(tree.find(convert(uniform)))
    assert (weights[found] > 0).all()
    assert (found[:-1] == np.searchsorted(weights.cumsum(), uniform[:-1] * weights.sum(), side="right")).all()


def test_transitions_join_and_split_by_episode_in_time_order():
    joined = Transitions.join([rows([1, 2], episode_id=[7, 3]), rows([3, 4], episode_id=[7, 8])])
    assert [piece["reward"].tolist() for piece in joined.split_by_episode()] == [[2], [1, 3], [4]]
