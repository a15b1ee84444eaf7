import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlexp.buffers import Layout, Rollout, Table
from rlexp.buffers.rollout import advantages, explained_variance
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RunError
from rlexp.core.transitions import Column


@pytest.mark.parametrize("n_envs", [1, 2])
def test_advantages_across_a_truncation_and_a_termination(n_envs):
    columns = {"reward": [1, 2, 1, 3, 1], "truncated": [0, 1, 0, 0, 0], "terminated": [0, 0, 0, 1, 0]}
    columns |= {"value": [1, 2, 3, 2, 1], "next_value": [2, 4, 2, 9, 6]}
    rows = {name: np.array(values * n_envs, "f") for name, values in columns.items()}
    result = advantages(rows, rows["value"], rows["next_value"], n_envs, gamma=0.5, gae_lambda=0.5)
    assert result.tolist() == [1.5, 2, -0.75, 1, 3] * n_envs
    assert (result + rows["value"]).tolist() == [2.5, 4, 2.25, 3, 4] * n_envs


def test_termination_wins_over_truncation():
    rows = dict.fromkeys(("reward", "terminated", "truncated"), np.ones(1, "f"))
    assert advantages(rows, np.zeros(1), np.full(1, 10.0), 1, 0.5, 1.0).tolist() == [1]


def test_explained_variance():
    returns, value = np.array([1.0, 2, 3, 4]), np.array([1.5, 2, 2.5, 3])
    assert (explained_variance(returns, value), explained_variance(value, returns)) == (0.75, 0)
    assert explained_variance(np.ones(4), value) is None


def test_a_rollout_is_read_only_when_full_and_environment_by_environment():
    task = Spaces(spaces.Discrete(9), spaces.Discrete(2))
    rollout = Rollout(Layout(task, 0.99, torch.device("cpu"), np.random.default_rng(0)), n_steps=3, n_envs=2)
    rollout.extend({"reward": np.arange(4), "obs": np.arange(4)[:, None]})
    with pytest.raises(RunError, match="2 of its 3 steps"):
        rollout.flatten()
    rollout.add({"reward": [4, 5], "obs": [[4], [5]]})
    flat = rollout.flatten()
    assert flat["reward"].tolist() == flat["obs"][:, 0].tolist() == [0, 2, 4, 1, 3, 5]
    with pytest.raises(RunError, match="full"):
        rollout.add({"reward": [6, 7]})


@pytest.mark.parametrize(("batch_size", "sizes"), [(4, [4, 4, 2]), (None, [10]), (64, [10]), (5, [5, 5])])
def test_a_pass_yields_each_row_once(batch_size, sizes):
    table = Table(10, {"reward": Column()}, None)
    batches = [draws["index"] for draws in table.minibatches(batch_size, np.random.default_rng(0))]
    order = np.concatenate(batches).tolist()
    assert ([len(batch) for batch in batches], sorted(order)) == (sizes, list(range(10)))
    assert (order == sorted(order)) == (batch_size is None)
    assert set(table.minibatch_sizes(batch_size)) == set(sizes)
