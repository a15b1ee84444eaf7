"""HAC: the rows that it stores, its update, and a saved hierarchy."""

import math

import gymnasium
import numpy as np
import pytest
import torch

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.core.transitions import ReplayBatch
from rlexp.run.policy_file import PolicyFile
from tests.support.goal_envs import goal_env
from tests.support.parts import advance, trainer_of
from tests.support.running import rows, small, train

GAMMA, HALF_RANGE = 0.95, 8
TINY = ["algo=hac", "engine=eager", "algo.net_arch=[8]", "buffer.capacity=5000", "algo.batch_size=4"]


def scripted(path, subgoals, *overrides, ending="truncated"):
    """Play `path` in one dimension with H = 3. `subgoals` are the upper level's, each with whether it is a test."""
    settings = ["algo.attempts=3", "algo.goal=5", "algo.tolerance=0.1", "algo.hindsight_goals=1"]
    trainer = trainer_of(*TINY, *goal_env("Scripted", path=path, ending=ending), *settings, *overrides)
    agent, subgoals = trainer.agent, list(subgoals)

    def choose(level, due, chosen):
        if level == 0:
            return np.float32([[0.5]])
        subgoal, agent._testing[0, level - 1] = subgoals.pop(0)
        return np.float32([[subgoal / HALF_RANGE]])

    agent._explore = choose
    advance(trainer, len(path))
    assert not subgoals
    return agent


def stored(agent, level):
    """(s, a, r, s′, g, c) in the environment's units, sorted."""
    buffer = agent.buffer.levels[level]
    batch = buffer.sample({"index": np.arange(buffer.size)})
    goal = batch["aim"][:, 0] * HALF_RANGE
    for aim, obs in (("aim", "obs"), ("next_aim", "next_obs")):
        np.testing.assert_allclose(batch[aim][:, 1] * HALF_RANGE, goal - batch[obs][:, 0], atol=1e-5)
    action = batch["action"][:, 0] * (HALF_RANGE if level else 2)
    table = np.stack([batch["obs"][:, 0], action, batch["reward"], batch["next_obs"][:, 0], goal, batch["discount"]], 1)
    return sorted(map(tuple, table.astype(float).round(4).tolist()))


def test_the_worked_example_stores_exactly_five_rows_at_the_upper_level():
    agent = scripted([0.4, 0.8, 1.2, 2.95], [(2, True), (3, False)])
    subgoal_test = [(0, 2, -3, 1.2, 5, 0)]
    hindsight_action = [(0, 1.2, -1, 1.2, 5, GAMMA), (1.2, 3, -1, 2.95, 5, GAMMA)]
    hindsight_goal = [(0, 1.2, -1, 1.2, 2.95, GAMMA), (1.2, 3, 0, 2.95, 2.95, 0)]
    assert stored(agent, 1) == sorted(subgoal_test + hindsight_action + hindsight_goal)

    steps = [(0, 0.4), (0.4, 0.8), (0.8, 1.2)]
    missing = [(s, 1, -1, after, goal, GAMMA) for s, after in steps for goal in (2, 1.2) if after != goal]
    reaching = [(0.8, 1, 0, 1.2, 1.2, 0), (1.2, 1, 0, 2.95, 3, 0), (1.2, 1, 0, 2.95, 2.95, 0)]
    assert stored(agent, 0) == sorted(missing + reaching)
    rates = {key: value for key, value in agent.metrics().items() if key.endswith("success_rate")}
    assert rates == {"rollout/level0_success_rate": 0.5, "rollout/level1_success_rate": 0.0}
    assert "rollout/level0_success_rate" not in agent.metrics()


@pytest.mark.parametrize(
    ("path", "subgoal"),
    [([0.4, 0.8, 1.2], (2, False)), ([0.4, 0.8, 2.05], (2, True)), ([0.4, 0.8], (2, True))],
    ids=["no test", "reached at the last attempt", "cut short"],
)
def test_only_a_test_that_spends_its_attempts_is_penalised(path, subgoal):
    assert min(row[2] for row in stored(scripted(path, [subgoal]), 1)) == -1


def test_reaching_a_higher_goal_stops_every_turn_below_it():
    """The top level's goal is met at the second step, so all three levels choose again."""
    subgoals = [(-3, True), (-4, True), (-5, False), (-6, False)]
    agent = scripted([1, 5, 6], subgoals, "algo.levels=3", "algo.hindsight_goals=0")
    assert stored(agent, 2) == [(0, 5, 0, 5, 5, 0), (5, 6, -1, 6, 5, GAMMA)]
    assert stored(agent, 1) == [(0, 5, -1, 5, -3, GAMMA), (5, 6, -1, 6, -5, GAMMA)]
    assert agent.metrics()["rollout/level2_success_rate"] == 1  # its second turn began at the goal


def test_further_hindsight_goals_are_other_states_of_the_turn():
    agent = scripted([1, 2, 3], [], "algo.levels=1", "algo.hindsight_goals=5")
    assert sorted(row[4] for row in stored(agent, 0)) == sorted([1, 2, 3, 5] * 3)


@pytest.mark.parametrize(
    ("ending", "penalize", "reward", "discount"),
    [("truncated", True, -1, GAMMA), ("failure", False, -1, 0), ("failure", True, -3, 0), ("success", True, -1, 0)],
)
def test_endings(ending, penalize, reward, discount):
    agent = scripted([1], [(2, False)], f"algo.penalize_termination={penalize}", ending=ending)
    assert stored(agent, 0) == sorted([(0, 1, reward, 1, 2, discount), (0, 1, 0, 1, 1, 0)])
    assert stored(agent, 1) == sorted([(0, 1, reward, 1, 5, discount), (0, 1, 0, 1, 1, 0)])


def test_tests_come_at_their_rate_are_inherited_and_have_no_noise():
    task = [*goal_env("Scripted", path=[0]), "env.n_envs=500", "algo.goal=5", "algo.tolerance=0.1"]
    trainer = trainer_of(*TINY, *task, "algo.levels=3", "algo.warmup_steps=0", "algo.noise.std=1e-3")
    action = trainer.agent.act(trainer.envs.obs)
    testing = trainer.agent._testing
    assert testing.mean(0) == pytest.approx([1 - 0.7**2, 0.3, 0], abs=0.06) and testing[testing[:, 1], 0].all()
    goals = trainer.agent._subgoals.goal[:, 0]
    zeros = torch.zeros(500, 1)
    aims = torch.from_numpy(np.concatenate([goals, goals], 1))
    gap = abs(action / 2 - trainer.agent.network.choose(trainer.agent.updater.state, 0, zeros, aims).numpy())[:, 0]
    assert gap[testing[:, 0]].max() < 1e-7 < np.median(gap[~testing[:, 0]])
    assert (gap[~testing[:, 0]] > 0.01).mean() == pytest.approx(0.2, abs=0.06)


def test_the_critics_and_their_targets_stay_between_minus_h_and_zero():
    """With all weights 0 but a bias of ln 3 in the upper critic, H = 4 gives Q = −2 and Q = −3."""
    agent = trainer_of(*small("hac"), "engine=eager", "algo.attempts=4").agent
    learner, state = agent.learner, {name: torch.zeros_like(value) for name, value in agent.updater.state.items()}
    learner.critic.views(state)["levels.1.head.bias"].fill_(math.log(3))
    state |= {name: state[name].requires_grad_() for name in learner.networks}
    obs, aims = torch.zeros(2, 3, 3), {"aim": torch.zeros(2, 3, 4), "next_aim": torch.zeros(2, 3, 4)}
    reward, discount = torch.tensor([[0.0, -1, -4]] * 2), torch.tensor([[0, 0.5, 0.5]] * 2)
    columns = {"obs": obs, "next_obs": obs, "action": torch.zeros(2, 3, 2), "terminated": discount == 0}
    batch = ReplayBatch(**columns, reward=reward, discount=discount, extras=aims)
    metrics = learner.update(state, batch, {"learning_rate": torch.tensor(0.0)}, "update").metrics
    # The targets are (0, −2, −4) and (0, −2.5, −4).
    losses = [metrics[f"level{level}_{name}_loss"].item() for name in ("critic", "actor") for level in (0, 1)]
    assert losses == pytest.approx([8 / 3, 10.25 / 3, 2, 3])


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (["env=PointReach", "env.kwargs.tolerance=0.07"], [0.07] * 3),
        (
            [*goal_env("Ball", reward="one_goal", camera=True), "algo.goal_low=-2", "algo.goal_high=[2,3]"],
            [0.02**0.5] * 2,
        ),
    ],
    ids=["box", "ball"],
)
def test_a_goal_environment_gives_the_tolerance_and_no_level_sees_its_goal(task, expected):
    trainer = trainer_of(*TINY, *task)
    assert trainer.agent.network.module.blueprint["goals"]["tolerance"] == pytest.approx(expected, rel=1e-3)
    obs = advance(trainer, 1)[0].obs
    desired = next(field.columns for field in trainer.envs.spaces.observation.fields if field.name == "desired_goal")
    kept = trainer.agent.buffer.levels[0].columns["obs"][:1]
    assert obs[:, desired].any() and not kept[:, desired].any()
    assert np.array_equal(kept[:, : desired.start], obs[:, : desired.start])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    task = ["env=PointReach", "env.kwargs.dimensions=1", "algo.attempts=4", "steps=3000", "test.episodes=20"]
    learning = ["algo.net_arch=[32,32]", "algo.batch_size=32", "algo.learning_rate=3e-3", "algo.train_freq=2"]
    return train("algo=hac", *task, *learning, "engine=cpu_graph", f"out={tmp_path_factory.mktemp('hac')}/run")


def test_two_levels_learn_a_goal_environment_and_the_saved_policy_scores_the_same(trained, capsys):
    assert rows(trained.folder)[-1]["test/success_rate"] >= 0.9
    for n_envs in (1, 3):
        assert main(["eval", str(trained.folder), "episodes=20", "test=true", f"n_envs={n_envs}"]) == 0
        assert f"mean_reward     {trained.test_return_mean:.10g}\n" in capsys.readouterr().out


def test_a_loaded_policy_holds_a_subgoal_until_it_is_reached_or_spent_or_reset(trained):
    policy = rlexp.load_policy(trained.folder)

    def subgoal_at(position):
        policy({"observation": [position], "achieved_goal": [position], "desired_goal": [0.9]})
        return policy._playing[1][0].goal[0, 0].item()

    held = [subgoal_at(-0.9 - i / 100) for i in range(5)]
    assert len(set(held[:4])) == 1 and held[4] != held[0]
    assert subgoal_at(held[4]) != held[4]
    policy.reset()
    assert subgoal_at(-0.9) == held[0]


@pytest.mark.parametrize("form", ["onnx", "sb3"])
def test_exports_refuse_a_hierarchy(trained, form, capsys):
    assert main(["export", str(trained.folder), f"format={form}"]) == 2
    assert "algo=hac holds its subgoals" in capsys.readouterr().err


def test_a_projection_of_ones_own_is_saved_and_needs_trust():
    projection = "algo.projection={_target_:tests.support.goal_envs.angle,turns:2}"
    bounds = ["algo.goal=0", "algo.goal_low=-8", "algo.goal_high=8", "engine=eager", "steps=4"]
    folder = train(*small("hac"), projection, *bounds).folder
    with pytest.raises(RequestError, match=r"needs code from outside rlexp: tests\.support\.goal_envs\.angle"):
        rlexp.load_policy(folder)
    policy = PolicyFile.read(folder).build(trust=True)
    assert policy.network.module.goals.achieved(np.float32([[0, 1, 0]])).item() == pytest.approx(math.pi / 8)
    assert gymnasium.make("Pendulum-v1").action_space.contains(policy([0, 1, 0]))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env=Pendulum"], "HAC needs a goal"),
        (["env=PointReachDiscrete"], "It needs continuous actions"),
        (["algo.goal=[1,2]"], "algo.goal has 2 values, and a goal has 3"),
        (["algo.tolerance=[0.1,0,0.1]"], "algo.tolerance must be a number above 0"),
        (["algo.projection=[0,9]"], "positions from 0 to 8"),
        (["algo.projection=[0]"], "algo.projection gives 1 values, and desired_goal has 3"),
        (["algo.projection=[0,1,2]"], "algo.projection needs algo.tolerance"),
        (["algo.goal_low=1"], "Subgoals need a finite range"),
        (goal_env("Ball"), "Set algo.goal_low and algo.goal_high"),
        ([*goal_env("Ball", reward="dense"), "algo.goal_low=-1", "algo.goal_high=1"], "shows no tolerance"),
        (["buffer=her"], "Use buffer=uniform"),
        (["buffer.n_step=2"], "buffer.n_step=1"),
        (["env.normalize_reward=true"], "never learns from the environment's reward"),
        (["env.frame_stack=2"], "Set env.frame_stack=1"),
        (["backend=sb3"], "Stable-Baselines3 has no algo=hac"),
    ],
)
def test_refusals(words, message):
    with pytest.raises(RequestError, match=message):
        train("algo=hac", "env=PointReach", *words)
