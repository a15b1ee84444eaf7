"""Each twin against Gymnasium's own environment."""

import math

import gymnasium
import numpy as np
import pytest
import torch

from rlexp.tasks.classic import TWINS

PI, ROWS = math.pi, 1500
STATES = {  # the bounds of Gymnasium's state, and the twin's names for its parts
    "CartPole-v1": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3], None),
    "Pendulum-v1": ([-PI, -8], [PI, 8], ("angle", "spin")),
    "Acrobot-v1": ([-PI, -PI, -4 * PI, -9 * PI], [PI, PI, 4 * PI, 9 * PI], None),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07], ("place", "speed")),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07], ("place", "speed")),
}
HIDING = {"CartPoleNoVel-v1": [0, 2], "PendulumNoVel-v1": [0, 1]}  # what they show
each_twin = pytest.mark.parametrize("name", STATES)


def both(name):
    original = gymnasium.make(name).unwrapped
    original.reset(seed=0)
    return TWINS[gymnasium.spec(name).entry_point](), original


def twins_state(name, states):
    states, parts = torch.tensor(states), STATES[name][2]
    return dict(zip(parts, states.unbind(1), strict=True)) if parts else {"motion": states}


def actions_of(space, rng, count):
    """Continuous ones go beyond the bounds too."""
    if isinstance(space, gymnasium.spaces.Discrete):
        return rng.integers(space.n, size=count)
    return (1.3 * rng.uniform(space.low, space.high, (count, 1))).astype(np.float32)


def test_each_is_tested():
    assert {gymnasium.spec(name).entry_point for name in [*STATES, *HIDING]} == set(TWINS)


@pytest.mark.parametrize("name", HIDING)
def test_a_twin_hides_the_same_velocities(name):
    (twin, original), whole = both(name), name.replace("NoVel", "")
    shown = gymnasium.make(name).reset(seed=0)[0]
    np.testing.assert_allclose(twin.observe(twins_state(whole, np.array([original.state])))[0], shown, atol=1e-6)
    assert twin.observation_space == gymnasium.make(name).observation_space
    assert shown.tolist() == gymnasium.make(whole).reset(seed=0)[0][HIDING[name]].tolist()


@each_twin
def test_the_spaces_are_the_same(name):
    twin, original = both(name)
    assert (twin.observation_space, twin.action_space) == (original.observation_space, original.action_space)


@each_twin
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 2e-3)])
def test_a_step_from_the_same_state_and_action(name, dtype, tolerance):
    """In float64 the equations must be the same. float32 is what trains, and Acrobot's spins magnify its rounding."""
    (twin, original), rng = both(name), np.random.default_rng(0)
    low, high, _ = STATES[name]
    states, actions = rng.uniform(low, high, (ROWS, len(low))).astype(dtype), actions_of(twin.action_space, rng, ROWS)
    expected = []
    for state, action in zip(states, actions, strict=True):
        original.state, original.steps_beyond_terminated = state.astype(np.float64), None
        expected.append(original.step(action)[:3])
    obs, reward, terminated = map(np.array, zip(*expected, strict=True))
    state, twins_reward, twins_terminated = twin.transition(twins_state(name, states), torch.tensor(actions))
    tolerance = tolerance if name == "Acrobot-v1" else min(tolerance, 2e-6)
    np.testing.assert_allclose(twin.observe(state), obs, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(twins_reward, reward, rtol=1e-6, atol=1e-6)
    assert twins_terminated.tolist() == terminated.tolist()
    assert name == "Pendulum-v1" or 0 < terminated.sum() < ROWS


@each_twin
def test_an_episode_keeps_to_the_originals(name):
    """A state that looks right may still be wrong, as an angle that was not wrapped is for the next cost."""
    (twin, original), rng = both(name), np.random.default_rng(1)
    original.state = np.array([3.0, 6.0]) if name == "Pendulum-v1" else np.array(original.state, np.float64)
    state = twins_state(name, original.state[None])
    for action in actions_of(twin.action_space, rng, 60):
        obs, reward, terminated, *_ = original.step(action)
        state, twins_reward, twins_terminated = twin.transition(state, torch.tensor(np.array([action])))
        np.testing.assert_allclose(twin.observe(state)[0], obs, atol=1e-4)
        assert (twins_reward.item(), twins_terminated.item()) == (pytest.approx(reward, abs=1e-4), terminated)
        if terminated:
            break


@each_twin
def test_episodes_start_from_the_same_distribution(name):
    (twin, original), count = both(name), 4000
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        ours = twin.observe(twin.initial_state(count)).numpy()
    theirs = np.array([original.reset()[0] for _ in range(count)])
    for our, their in zip(np.sort(ours.T), np.sort(theirs.T), strict=True):
        points = np.concatenate([our, their])
        gap = np.abs(our.searchsorted(points, "right") - their.searchsorted(points, "right")).max() / count
        assert gap < 1.95 * math.sqrt(2 / count)  # Kolmogorov and Smirnov's test, at 0.001
        np.testing.assert_allclose(our[[0, -1]], their[[0, -1]], atol=0.005 * np.ptp(their))
    varies = theirs.std(0) > 0
    np.testing.assert_allclose(np.corrcoef(ours[:, varies].T), np.corrcoef(theirs[:, varies].T), atol=0.1)
