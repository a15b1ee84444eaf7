"""Every algorithm, found by its file, on tiny tasks whose best action is known."""

import numpy as np
import pytest

import rlexp
from tests.support.probes import probe
from tests.support.running import (
    ALGOS,
    algo_config,
    needs_a_dataset,
    needs_continuous_actions,
    only_clones,
    rows,
    same_weights,
    train,
)

LEARNING = [algo for algo in ALGOS if algo != "qdiff_dqn"]  # which is documented not to learn
SEEKING_GOALS = [algo for algo in LEARNING if "goal" in algo_config(algo)]  # these ignore rewards
LEARNING = [algo for algo in LEARNING if algo not in SEEKING_GOALS and not only_clones(algo)]  # nor has that any


def learn(algo, task, n_envs=4, *extra):
    keys, box = algo_config(algo), needs_continuous_actions(algo)
    settings = {
        "gamma": 0.9,
        "net_arch": "[16]",
        "learning_rate": "lin_0.02",
        "memory_size": 8,
        "n_quantiles": 5,
        "v_min": -1,
        "v_max": 12,
    }
    if "learning_starts" in keys:
        settings |= {"batch_size": 32, "train_freq": 1, "gradient_steps": 1, "n_atoms": 14, "learning_starts": 200}
        # A slow actor waits for its critics, and does not run to a bound where they give it no slope.
        continuous = {"tau": 0.2, "learning_rate": "lin_0.002", "critic_learning_rate": "lin_0.02"}
        settings |= continuous if box else {"target_update_interval": 10 * n_envs}
        settings |= {"learning_rate": 0.1} if "net_arch" not in keys else {}
    else:
        settings |= {"n_steps": 32 // n_envs, "batch_size": 32, "n_epochs": 2, "n_policy_iterations": 8}
        settings |= {"baseline": True, "ent_coef": 0.1}  # a bootstrap needs a value function
    if "n_target_critics" in keys:
        settings |= {"n_critics": min(3, keys["n_critics"]), "policy_delay": 1}
    settings |= {"n_cosines": 8, "top_quantiles_to_drop_per_net": 1} | (
        {"net_arch": "[8]"} if "return_bound" in keys else {}
    )
    chosen = [f"algo.{key}={value}" for key, value in settings.items() if key in keys]
    steps = 1000 * n_envs if "learning_starts" in keys else 8000
    scale = ["env.normalize_reward=false", "buffer.capacity=1000"][: 1 + ("learning_starts" in keys)]
    if needs_a_dataset(algo):  # it learns online all the same
        chosen += ["algo.pretrain.required=false", "env.normalize_obs=false"]
    result = train(
        f"algo={algo}", *probe(task, box=box), f"env.n_envs={n_envs}", f"steps={steps}", *chosen, *scale, *extra
    )
    policy = rlexp.load_policy(result.folder)
    return result, lambda state: policy.reset() or int(np.sum(policy(state)) > 0)


@pytest.mark.parametrize("algo", LEARNING)
@pytest.mark.one_in(2)
def test_it_learns_an_action_for_each_state(algo):
    _, action = learn(algo, "Match")
    assert [action(0), action(1)] == [0, 1]


# FlashSAC's critics span only the returns that episodes have reached, here 2. The next test covers its time limits.
@pytest.mark.parametrize(
    ("algo", "n_envs"), [(algo, 4) for algo in LEARNING if algo != "flash_sac"] + [("dqn", 1), ("sac", 1), ("ppo", 1)]
)
@pytest.mark.one_in(4)
def test_a_time_limit_is_not_a_terminal_state(algo, n_envs):
    # A step that is cut off has no next action to learn from, so SARSA gets episodes of several steps.
    extra = ["env.kwargs.length=4"] if algo == "sarsa" else []
    assert learn(algo, "TimeLimit", n_envs, *extra)[1](0) == 1


@pytest.mark.parametrize(
    ("algo", "n_envs"), [(algo, 4) for algo in LEARNING if algo != "sarsa"] + [("dqn", 1), ("sac", 1), ("ppo", 1)]
)
@pytest.mark.one_in(4)
def test_the_bootstrap_is_from_the_true_successor(algo, n_envs):
    assert learn(algo, "Successor", n_envs)[1](0) == 0


@pytest.mark.parametrize("n_envs", [1, 4])
@pytest.mark.parametrize("algo", ["dqn", "sac", "ppo"])
@pytest.mark.one_in(3)
def test_an_environment_may_reuse_its_array(algo, n_envs):
    copying, reusing = (
        learn(algo, "Successor", n_envs, "steps=400", "env.kwargs.vector=true", f"env.kwargs.reuse={reuse}")[0].folder
        for reuse in (False, True)
    )
    assert same_weights(copying, reusing)


@pytest.mark.parametrize("fork", [0, 1], ids=["a time limit is not terminal", "the true successor"])
@pytest.mark.parametrize("algo", SEEKING_GOALS)
def test_the_shortest_route_to_a_goal(algo, fork):
    goal = ["algo.levels=1", "algo.projection=[6]", "algo.goal=1", "algo.tolerance=0.1", "algo.hindsight_goals=0"]
    settings = ["algo.attempts=10", "algo.gamma=0.9", "algo.train_freq=1", "algo.random_rate=0.5", "algo.batch_size=32"]
    rates = ["algo.net_arch=[32]", "algo.learning_rate=lin_0.001", "algo.critic_learning_rate=lin_0.01"]
    task = [
        *probe("Routes", fork=fork, box=True, vector=True),
        "env.n_envs=4",
        "steps=4000",
        "algo.learning_starts=200",
    ]
    policy = rlexp.load_policy(train(f"algo={algo}", *task, *goal, *settings, *rates).folder)
    assert int(policy(np.eye(7)[fork]).item() > 0) == fork


def test_average_reward_dqn_finds_the_best_reward_per_step():
    result, action = learn("avg_reward_dqn", "Loop", 4, "env.max_episode_steps=50", "steps=8000")
    assert action(0) == 1
    assert rows(result.folder)[-1]["train/rho"] == pytest.approx(1.0, abs=0.05)
