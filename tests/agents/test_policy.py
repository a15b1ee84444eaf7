"""What a loaded policy gives: batches, samples, `predict`, its values and its module."""

import copy
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector.utils import batch_space, iterate
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import rlexp
from rlexp import RequestError
from rlexp.run.policy_file import PolicyFile
from tests.interop.odd_envs import Odd
from tests.interop.policies import write_policy
from tests.support.encoders import Everything
from tests.support.running import (
    ALGOS,
    ROOT,
    algo_config,
    needs_a_dataset,
    needs_continuous_actions,
    only_clones,
    same_weights,
    weights,
)
from tests.support.tiny import SHORT, tiny

FILE, FIXTURES = "policy.safetensors", ROOT / "tests" / "formats" / "fixtures" / "1"


@pytest.fixture(autouse=True)
def _without_capture(monkeypatch):
    build, engine = PolicyFile.build, lambda: rlexp.engines.Engine("eager", torch.device("cpu"))
    monkeypatch.setattr(PolicyFile, "build", lambda saved, trust: build(saved, trust, engine()))


def loaded(algo, seen="vector", actions="discrete", *words, reward_scale=1.0):
    write_policy(algo, seen, actions, *words)
    saved = PolicyFile.read(FILE)
    saved.about["reward_scale"] = reward_scale
    saved.write(Path(FILE))
    return rlexp.load_policy(FILE)


def sample(policy, count=5):
    """A batch, and its observations one by one."""
    space = batch_space(policy.spaces.observation.space, count)
    space.seed(0)
    return (batch := space.sample()), list(iterate(space, batch))


def by_hand(x, activation, *layers):
    arrays = weights(FILE)
    for layer in layers:
        x = x @ arrays[f"{layer}.weight"].T + arrays[f"{layer}.bias"]
        x = x if layer == layers[-1] else activation(x)
    return x


def relu(x):
    return np.maximum(x, 0)


def close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("seen", "actions"), [("matrix", "grid"), ("offset", "offset"), ("nested", "dict"), ("camera", "multi")]
)
def test_a_batch_gets_the_actions_and_values_of_its_observations(seen, actions):
    policy = loaded("ppo", seen, actions)
    batch, each = sample(policy)
    space = batch_space(policy.spaces.action.space, len(each))
    chosen = policy(batch)
    assert chosen in space
    for together, observation in zip(iterate(space, chosen), each, strict=True):
        alone = policy(observation)
        close(*(np.hstack([x[key] for key in sorted(x)]) if isinstance(x, dict) else x for x in (together, alone)))
    close(policy.value(batch), [policy.value(observation) for observation in each])
    close(policy.module.value(batch).detach(), policy.value(batch))
    if isinstance(batch, dict):
        close(policy.value(each), policy.value(batch))


def test_values_and_probabilities_are_those_of_the_weights_on_normalised_observations():
    policy = loaded("ppo", "vector", "offset", "env.normalize_obs=true")
    raw, moments = sample(policy)[0], PolicyFile.read(FILE).normalization["moments"]
    x = ((raw - moments["mean"]) / np.sqrt(moments["variance"] + 1e-8)).clip(-10, 10)
    close(policy.value(raw), by_hand(x, np.tanh, "actor/value_body.0", "actor/value_body.2", "actor/value_head")[:, 0])
    odds = np.exp(by_hand(x, np.tanh, "actor/body.0", "actor/body.2", "actor/head"))
    close(policy.probabilities(raw), odds / odds.sum(1, keepdims=True))
    close(policy.module(torch.tensor(raw)).exp().detach(), policy.probabilities(raw))

    policy.seed(0)
    drawn = policy(np.tile(raw[0], (2000, 1)), deterministic=False)
    np.testing.assert_allclose(np.bincount(drawn - 5) / 2000, policy.probabilities(raw[0]), atol=0.04)
    policy.seed(0)
    assert np.array_equal(policy.predict(np.tile(raw[0], (2000, 1)))[0], drawn)


def test_each_critic_scores_an_action_in_the_environments_units():
    policy = loaded("sac", "vector", "box")
    obs = sample(policy)[0]
    joined = np.hstack([obs, np.tile([0.5, -1], (5, 1))])  # of the bounds [-1, 3] and [0, 0.5]
    expected = np.hstack([by_hand(joined, relu, *(f"critic/q.{i}.{layer}" for layer in (0, 2, 4))) for i in (0, 1)])
    close(policy.q_values(obs, [2, 0]), expected)
    close(policy.q_values(obs[1], [2, 0]), expected[1])
    close(policy.module(obs).detach(), policy(obs))
    with pytest.raises(RequestError, match=r"q_values\(obs, policy\(obs\)\)"):
        policy.q_values(obs)
    with pytest.raises(RequestError, match="one for each of the 5 observations"):
        policy.q_values(obs, np.zeros((3, 2)))


def test_a_q_network_gives_each_actions_value_and_its_gradient():
    policy = loaded("dqn", "vector", "offset")
    obs = sample(policy)[0]
    close(policy.q_values(obs), q := by_hand(obs, relu, "q/body.0", "q/body.2", "q/head"))
    close(policy.q_values(obs, [5, 6, 7, 7, 5]), q[range(5), [0, 1, 2, 2, 0]])
    x = torch.tensor(obs[:1], requires_grad=True)
    policy.module(x)[0, 1].backward()
    nudged = policy.q_values(obs[0] + 1e-2 * np.eye(4))[:, 1]
    np.testing.assert_allclose(x.grad[0], (nudged - q[0, 1]) / 1e-2, atol=1e-3)
    assert np.array_equal(policy.module.state_dict()["network.head.weight"], weights(FILE)["q/head.weight"])
    with pytest.raises(RequestError, match="outside Discrete"):
        policy.q_values(obs[0], 0)


def test_gradients_reach_the_pixels():
    policy = loaded("ppo", "icon")
    pixels = torch.tensor(sample(policy, 2)[0], dtype=torch.float32, requires_grad=True)
    policy.module(pixels)[0, 0].backward()
    assert pixels.grad[0].abs().sum() > 0 == pixels.grad[1].abs().sum()


@pytest.mark.parametrize("algo", [algo for algo in ALGOS if "goal" not in algo_config(algo)])
def test_every_algorithm_gives_what_it_has_and_names_what_it_lacks(algo):
    continuous, table = needs_continuous_actions(algo), "net_arch" not in algo_config(algo)
    seen, words = ("discrete", []) if table else ("nested", ["env.normalize_obs=true", "algo.net_arch=[6,6]"])
    words += ["dataset=never-read"] if only_clones(algo) or needs_a_dataset(algo) else []
    policy = loaded(algo, seen, "box" if continuous else "discrete", *words, reward_scale=0.5)
    (obs, each), given = sample(policy), {}
    action = policy(obs)
    copied = pickle.loads(pickle.dumps(policy.module))
    for name, arguments in {"value": (), "q_values": (action,), "probabilities": ()}.items():
        try:
            given[name] = getattr(policy, name)(obs, *arguments, episode=True)
        except RequestError as error:
            assert str(error).startswith(f"algo={algo} has no ")
            continue
        # Batch statistics or dropout would make a row depend on the others, or on the call.
        close(getattr(policy, name)(each[0], *(x[0] for x in arguments), episode=True), given[name][0])
        close(getattr(copied, name)(obs, *arguments, episode=True).detach(), given[name])
    assert given and all(len(values) == 5 and np.isfinite(values).all() for values in given.values())
    others = set(PolicyFile.read(FILE).networks) - {policy.network.name}
    assert "critic" not in others or given.keys() & {"value", "q_values"}
    if not (continuous or policy.memory(1).size):
        assert np.array_equal(policy.module(obs).argmax(1), action)


def test_distributions_of_returns_give_their_means():
    policy = loaded("tqc", "vector", "box", "algo.n_quantiles=4")
    obs = sample(policy)[0]
    quantiles = by_hand(
        np.hstack([obs, np.tile([0.5, -1], (5, 1))]), relu, "critic/q.1.0", "critic/q.1.2", "critic/q.1.4"
    )
    close(policy.q_values(obs, [2, 0])[:, 1], quantiles.mean(1))
    policy = loaded("c51", "vector", "discrete", "algo.n_atoms=3", "algo.v_min=-2", "algo.v_max=6", reward_scale=0.5)
    odds = np.exp(by_hand(obs, relu, "q/body.0", "q/body.2", "q/head")).reshape(5, -1, 3)
    close(policy.q_values(obs), expected := odds @ [-4, 4, 12] / odds.sum(2))
    close(policy.module(obs).detach(), expected)


class Lottery(gymnasium.Env):
    """An episode is one step, which pays a hundred times what was seen."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.float32(self.np_random.choice([[-1], [1]]))
        return self.seen, {}

    def step(self, action):
        return self.seen, 100.0 * self.seen.item(), True, False, {}


@pytest.mark.parametrize(("algo", "backend"), [("dqn", "rlexp"), ("ppo", "rlexp"), ("ppo", "sb3")])
def test_values_are_in_the_environments_units_whatever_scale_was_learned_from(algo, backend):
    updates = {"train_freq": 1} if algo == "dqn" else {"n_epochs": 10}
    result = tiny(algo, {"algo": updates | {"learning_rate": 0.02}}, env=Lottery, env__normalize_reward=True,
                  steps=128, backend=backend)  # fmt: skip
    policy, obs = rlexp.load_policy(result), np.float32([[-1], [1]])
    values = policy.q_values(obs, 0) if algo == "dqn" else policy.value(obs)
    np.testing.assert_allclose(values, [-100, 100], rtol=0.1)


def test_a_data_sets_values_are_in_its_own_units():
    seen = np.tile(np.float32([[-1], [1]]), (8, 1))
    data = {"observations": seen, "actions": 0 * seen, "rewards": 100 * seen[:, 0], "terminals": np.ones(16)}
    env = Lottery()
    env.action_space = env.observation_space
    algo = {"net_arch": [8], "batch_size": 8, "critic_learning_rate": 0.02}
    algo |= {"pretrain.offline_updates": 80, "pretrain.return_span": 2}
    result = rlexp.train(SHORT, {"algo": algo}, algo="iql", env=env, dataset=data, steps=0)
    np.testing.assert_allclose(rlexp.load_policy(result).q_values(seen[:2], [0]), [[-100] * 2, [100] * 2], rtol=0.1)


def test_a_copy_of_the_module_shares_nothing():
    policy = loaded("sac", "vector", "box")
    obs, copied = sample(policy)[0], copy.deepcopy(policy.module)
    before = policy(obs)
    for weight in copied.parameters():
        weight.data.zero_()
    assert np.array_equal(policy(obs), before) and not np.allclose(copied(obs).detach(), before)


def test_a_mask_is_needed_for_probabilities_and_not_for_values():
    policy = loaded("ppo", "vector", "discrete", "env.action_masks=true")
    obs, masks = sample(policy, 3)[0], np.eye(3)[::-1]
    assert list(policy(obs, action_mask=masks)) == list(policy.predict(obs, action_masks=masks)[0]) == [2, 1, 0]
    close(policy.probabilities(obs, masks), masks)
    close(policy.module.probabilities(obs, masks.copy()).detach(), masks)
    assert policy.value(obs).shape == (3,)
    with pytest.raises(RequestError, match="keeps to a mask"):
        policy.probabilities(obs)


def test_a_memory_is_the_same_in_calls_in_predicts_state_and_over_an_episode():
    policy = loaded("sac", "vector", "box", "algo.memory=lstm", "algo.memory_size=4")
    obs = sample(policy)[0]
    in_turn, state = np.array([policy(each) for each in obs]), None
    close(policy.module(obs, episode=True).detach(), in_turn)
    for step, each in enumerate(obs):
        action, state = policy.predict(np.stack([each, obs[0]]), state, [False, True], deterministic=True)
        close(action, [in_turn[step], in_turn[0]])
    assert not np.allclose(policy(obs[0]), in_turn[0], atol=1e-4)
    policy.reset()
    close(policy(obs[0]), in_turn[0])
    values = policy.q_values(obs, in_turn, episode=True)
    assert not np.allclose(values[-1], policy.q_values(obs[-1:], in_turn[-1], episode=True), atol=1e-4)
    with pytest.raises(RequestError, match="episode=True"):
        policy.q_values(obs[0], in_turn[0])


def test_a_released_hierarchy_predicts_as_it_acts_and_has_no_values():
    policy = rlexp.load_policy(FIXTURES / "hac")
    state = None
    for obs in sample(policy)[1]:
        action, state = policy.predict(obs, state)
        close(action, policy(obs))
    with pytest.raises(RequestError, match="algo=hac has no q_values"):
        policy.q_values(obs, action)


@pytest.mark.filterwarnings("ignore:This policy learned from scaled")
@pytest.mark.parametrize("name", ["sac", "awac", "her", "rainbow", "td3.safetensors", "q_table.safetensors"])
def test_released_files_give_their_q_values(name):
    policy = rlexp.load_policy(FIXTURES / name)
    obs = sample(policy)[0]
    critics = () if not policy.spaces.action.continuous else (1,) if name == "her" else (2,)  # which is DDPG's
    assert policy.q_values(obs, policy(obs)).shape == (5, *critics)


def test_a_released_ppg_gives_its_true_value_and_warns_that_the_scale_is_unknown():
    ppg = rlexp.load_policy(FIXTURES / "ppg")
    obs = sample(ppg)[0]
    auxiliary = ppg.network.module.distribution_and_value(tuple(ppg.module.columns_of(obs)))[1]
    with pytest.warns(UserWarning, match="up to a positive factor"):
        assert not np.allclose(ppg.value(obs), auxiliary.detach())


def test_stable_baselines_scores_it_as_a_loop_of_ones_own_does():
    policy = loaded("ppo", "unsorted", "offset")

    class Paid(Odd):
        def reset(self, **_):
            return super().reset(seed=0)

        def step(self, action):
            obs, _, ended, *rest = super().step(action)
            return obs, float(action), ended, *rest

    obs, total, ended = (env := Paid("unsorted", "offset")).reset()[0], 0, False
    while not ended:
        obs, reward, ended, *_ = env.step(policy(obs))
        total += reward
    envs = DummyVecEnv([lambda: Paid("unsorted", "offset")] * 2)
    assert evaluate_policy(policy, envs, n_eval_episodes=2, warn=False) == (total, 0)


@pytest.mark.parametrize(
    "obs",
    [
        np.zeros(3),
        np.zeros((2, 5)),
        np.zeros((0, 4)),
        [[1], [1, 2]],
        "text",
        [0, np.nan, 0, 0],
        [[0] * 4, [np.nan] * 4],
    ],
)
def test_what_is_no_observation_is_refused(obs):
    policy = rlexp.load_policy(FIXTURES / "rainbow")
    for method in (policy, policy.q_values):
        with pytest.raises(ValueError) as caught:
            method(obs)
        assert isinstance(caught.value, RequestError)


@pytest.mark.parametrize("target", ["planted.Learner", "rlexp.learners.sac.soft_actor"])
def test_a_strangers_file_cannot_name_the_code_that_builds_its_critics(target, tmp_path):
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    saved = PolicyFile.read(FIXTURES / "sac")
    saved.about["algo"]["learning_rate"] = {"_target_": target}
    saved.write(tmp_path / FILE)
    policy = rlexp.load_policy(FILE)
    obs = sample(policy)[0]
    with pytest.raises(RequestError, match=f"outside rlexp: {target}"):
        policy.q_values(obs, policy(obs))
    assert not (tmp_path / "ran").exists()


def test_a_callback_reads_the_present_values_and_changes_nothing():
    class Counting(Everything):
        def forward(self, x):
            self.top[1].running_mean.add_(0.01)
            return super().forward(x)

    class Looks(rlexp.Callback):
        def on_rollout_end(self, run, rollout):
            run.policy(np.zeros((2, 3)), deterministic=False)
            self.on_training_end(run)

        def on_training_end(self, run):
            self.q = run.policy.q_values(np.ones(3), [0])

    settings = {"env": "Pendulum", "encoder": Counting, "test__episodes": 0}
    watched, alone = tiny("sac", callbacks=(looks := Looks()), **settings), tiny("sac", **settings)
    assert same_weights(watched, alone)
    policy = rlexp.load_policy(alone)
    close(policy.q_values(np.ones(3), [0]), looks.q)
    close(policy.q_values(np.ones(3), [0]), looks.q)
