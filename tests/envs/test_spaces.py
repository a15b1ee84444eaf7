"""Spaces other than a flat Box and a Discrete that starts at 0."""

from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from hypothesis import given, settings
from hypothesis import strategies as st

import rlexp
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from tests.support import probes
from tests.support.probes import probe
from tests.support.running import rows, same_weights, small, train

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
boxes = st.builds(
    lambda shape, kind: spaces.Box(-2, 5, shape, kind), shapes, st.sampled_from([np.float32, np.float64, np.int32])
)
discretes = (
    st.builds(lambda n, start: spaces.Discrete(n, start=start), st.integers(1, 4), st.integers(-3, 3))
    | st.just(spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [5, 0]]))
    | st.just(spaces.MultiBinary([2, 2]))
)


def nested(leaves):
    def containers(inner):
        mappings = st.dictionaries(st.sampled_from("cab"), inner, min_size=1)
        return st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple) | mappings.map(spaces.Dict)

    return st.recursive(leaves, containers, max_leaves=4)


@given(nested(boxes | discretes | st.just(spaces.Box(0, 255, (4, 4, 1), np.uint8))), nested(boxes) | nested(discretes))
def test_any_observation_fits_a_row_and_any_row_gives_a_legal_action(observation_space, action_space):
    task = Spaces(observation_space, action_space)
    assert Spaces.from_description(task.describe()).matches(task)
    observation_space.seed(0)
    row = task.observation.rows(1)[0]
    task.observation.encode(observation_space.sample(), row)
    assert task.observation.is_finite(row)
    for action in task.action.random_rows(5, np.random.default_rng(0)):
        assert action_space.contains(task.action.decode(action * 100 if task.action.continuous else action))


class Generated(gymnasium.Env):
    """Random observations, whose Dicts list their keys in `order`."""

    def __init__(self, observation_space, action_space, order=1):
        self.observation_space, self.action_space, self._order = observation_space, action_space, order

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self._ordered(self.observation_space.sample())

    def _ordered(self, value):
        if not isinstance(value, dict):
            return value
        return {
            key: self._ordered(value[key]) for key in list(value)[:: self._order ** int(self.np_random.integers(2))]
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self._observe(), self.np_random.random(), False, False, {}


def train_on(algo, *overrides, **arguments):
    """Then play a step with the reloaded policy."""
    with mock.patch.dict(gymnasium.registry, {"Generated-v0": EnvSpec("Generated-v0", Generated, kwargs=arguments)}):
        result = train(
            *small(algo), "env=Generated-v0", "env.max_episode_steps=5", "steps=24", "test.episodes=1", *overrides
        )
        env = rlexp.load_env(result.folder)
    observation = env.reset(seed=0)[0]
    assert result.updates and env.observation_space.contains(observation)
    env.step(rlexp.load_policy(result.folder)(observation))
    return result.folder


@settings(max_examples=8)
@given(
    nested(boxes | discretes | st.just(spaces.Box(0, 255, (4, 4, 1), np.uint8))),
    st.tuples(st.sampled_from(["a2c", "td3"]), nested(boxes)) | st.tuples(st.just("a2c"), nested(discretes)),
    st.integers(1, 2),
)
@pytest.mark.slow
def test_any_spaces_train_and_reload_with_or_without_a_frame_stack(observation_space, pairing, frames):
    algo, action_space = pairing
    train_on(algo, f"env.frame_stack={frames}", observation_space=observation_space, action_space=action_space)


def test_matrix_actions_with_a_nested_dict_whose_keys_come_in_changing_order():
    task = {"observation_space": probes.Spaces.CASES["nested"][0], "action_space": spaces.Box(-1, 1, (2, 3))}
    assert same_weights(train_on("sac", **task), train_on("sac", **task, order=-1))


def test_the_order_of_keys_changes_nothing():
    parts = [("b", spaces.Box(-1, 1, (1,))), ("a", spaces.Discrete(3))]
    for space in (spaces.Dict(parts), spaces.Dict(parts[::-1])):
        codec = Spaces(space, spaces.Discrete(2)).observation
        codec.encode({"b": [0.5], "a": 2}, row := codec.rows(1)[0])
        assert row.tolist() == [2, 0.5]


@pytest.mark.parametrize(
    ("algo", "case"),
    [
        ("dqn", "offsets"),
        ("q_table", "offsets"),
        ("ppo", "offsets"),
        ("sac", "matrix_actions"),
        ("ppo", "matrix_actions"),
        ("ppo", "nested"),
        ("a2c", "binary"),
        ("dqn", "image"),
        ("ppo", "image"),
        ("td3", "image_and_vector"),
        ("ppo", "unbounded"),
    ],
)
@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.one_in(3)
def test_training_evaluation_and_a_reloaded_policy_keep_to_the_action_space(algo, case, n_envs):
    result = train(*small(algo), *probe("Spaces", case=case), f"env.n_envs={n_envs}", "steps=60", "test.episodes=2")
    assert result.updates and result.engine == "cpu_graph"
    env = gymnasium.make("SpacesProbe-v0", case=case)
    assert env.action_space.contains(rlexp.load_policy(result.folder)(env.reset(seed=0)[0]))


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("algo", ["dqn", "q_table", "ppo"])
@pytest.mark.one_in(3)
def test_a_policy_learns_the_paid_action_of_spaces_that_do_not_start_at_zero(algo, n_envs):
    words = [*probe("Spaces", case="offsets"), f"env.n_envs={n_envs}", "algo.gamma=0", "algo.learning_rate=0.02"]
    policy = rlexp.load_policy(train(*small(algo), *words, "steps=600", "test.episodes=1").folder)
    assert [policy(observation) for observation in (-1, 0, 1)] == [11, 11, 11]


@pytest.mark.parametrize(
    ("dtype", "shape", "warned"), [("f", (12, 12, 3), 1), ("B", (12, 12, 3), 0), ("f", (3, 4, 12), 0)]
)
@pytest.mark.one_in(3)
def test_a_picture_of_floats_is_pointed_out(dtype, shape, warned, capsys):
    train_on("a2c", observation_space=spaces.Box(0, 255, shape, np.dtype(dtype)), action_space=spaces.Discrete(2))
    assert capsys.readouterr().err.count("gets no convolutions") == warned


def test_a_decimal_comma_in_an_argument_is_pointed_out_before_the_environment_fails_on_it(capsys):
    with pytest.raises(TypeError):
        train(*small("sac"), "env.kwargs.g='9,81'")
    assert "For a number, write 9.81" in capsys.readouterr().err


@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.parametrize("algo", ["dqn", "q_table"])
def test_tuple_observations(algo, n_envs):
    result = train(*small(algo), "env=Blackjack-v1", f"env.n_envs={n_envs}")
    assert rlexp.load_policy(result.folder)((14, 10, 0)) in (0, 1)


@pytest.mark.parametrize(
    ("algo", "case", "message"),
    [
        ("ppo", "text", "Text observation spaces are not supported"),
        ("sac", "unbounded", "is unbounded. Give the environment finite bounds"),
        ("td3", "half_bounded", "is unbounded"),
        ("td3", "float_limits", "is unbounded"),
        ("sac", "offsets", "needs continuous actions.*Try ppo, a2c or dqn"),
        ("dqn", "matrix_actions", "needs Discrete actions.*Try sac, td3 or ppo"),
        ("q_table", "image", "needs discrete observations"),
    ],
)
def test_a_space_that_does_not_fit_is_refused_before_anything_is_written(algo, case, message, tmp_path):
    with pytest.raises(RequestError, match=message):
        train(*small(algo), *probe("Spaces", case=case))
    assert not list(tmp_path.iterdir())


def test_wrappers_and_arguments_reach_the_environment():
    wrappers = (
        "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:0.25},gymnasium.wrappers.FlattenObservation]"
    )
    result = train(*small("dqn"), *probe("TwoSteps"), wrappers)
    assert rows(result.folder)[-1]["rollout/ep_rew_mean"] == 0.5


def test_the_time_limit_cuts_on_its_step_and_leaves_termination_alone():
    probes.TwoSteps.seeds = []
    result = train(*small("dqn"), *probe("Loop"), "env.max_episode_steps=1e1")
    assert rows(result.folder)[-1]["rollout/ep_len_mean"] == 10
