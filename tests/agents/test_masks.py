"""A forbidden action never reaches the environment, and never enters a target."""

import math

import gymnasium
import minari
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces as gym

import rlexp
from rlexp.cli.main import main
from rlexp.core.actions import ActionCodec
from rlexp.core.arrays import to_host
from rlexp.core.errors import RequestError, RunError
from rlexp.core.masks import forbidden_by
from rlexp.core.transitions import ReplayBatch
from rlexp.nets.q_network import QNetwork
from tests.support.masked_envs import WAYS, allowed, masked
from tests.support.parts import advance, trainer_of
from tests.support.running import ALGOS, needs_continuous_actions, only_clones, rows, small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at

DISCRETE = [algo for algo in ALGOS if not (needs_continuous_actions(algo) or only_clones(algo))]
SAMPLED = [*LOGGED, "eval.deterministic=false"]


@pytest.mark.parametrize("algo", DISCRETE)
def test_no_algorithm_takes_a_forbidden_action(algo):
    """The environment raises on one. Every allowed action costs, so values that were never tried look best."""
    result = train(*small(algo), *masked(way=WAYS[DISCRETE.index(algo) % 3]), *SAMPLED, "steps=120", "engine=eager")
    assert result.updates > 0 and math.isfinite(result.test_return_mean)


@pytest.mark.parametrize("algo", ["ppo", "noisy_dqn"])
@pytest.mark.parametrize("way", ["method", "obs"])
def test_nor_does_the_collector(algo, way):
    result = train(*small(algo), *masked("PickyTensors-v0", way=way), *LOGGED, "algo.memory=gru")
    assert result.graphs["the collection"]["way"] == "machine code"
    counts = [value for row in rows(result.folder) for key, value in row.items() if key.endswith("violation")]
    assert len(counts) > 10 and not any(counts)


CASES = [
    *([*masked(way=way), "env.vector=async"] for way in WAYS),
    *(
        [*masked("PickyTensors-v0", way=way), f"env.vector={v}"]
        for way in ("method", "obs")
        for v in ("tensor", "sync")
    ),
    *(masked("batch", way=way, mode=mode) for way in WAYS for mode in ("NextStep", "SameStep", "Disabled")),
]


@pytest.mark.parametrize("words", CASES, ids=lambda words: " ".join(words[3:]))
@pytest.mark.one_in(2)
def test_each_stored_row_has_the_mask_of_its_own_state_and_of_its_true_successor(words, caplog):
    trainer = trainer_of(*small("dqn"), "env.vector=auto", *words, "engine=eager", "algo.learning_starts=1000")
    advance(trainer, 60)
    trainer.envs.close()
    buffer = trainer.agent.buffer
    stored = {name: to_host(column)[: buffer.size] for name, column in buffer.columns.items()}
    cut = stored["truncated"] > stored["terminated"]
    lost = {"env.kwargs.way=method", "env.kwargs.mode=SameStep"} <= set(words)
    assert cut.any() and stored["terminated"].any() and lost == ("last action mask" in caplog.text)
    for name in ("obs", "next_obs"):
        expected = np.array([allowed(state) | (state == 0) for state in stored[name][:, 0]])
        expected[cut] |= lost and name == "next_obs"
        np.testing.assert_array_equal(stored[name][:, 1:] == 0, expected)
    assert ((stored["action"][:, 0] + stored["obs"][:, 0]) % 3 != 0).all()


@pytest.mark.parametrize(
    "words",
    [
        "ppo env.kwargs.multi=true env.kwargs.seen=vector env.normalize_obs=true",
        "rainbow env.kwargs.seen=image env.frame_stack=3 env.kwargs.way=obs",
        "q_table",
    ],
)
@pytest.mark.one_in(3)
def test_resume_is_exact_and_every_way_of_playing_keeps_to_the_mask(words):
    algo, *words = words.split()
    words = [*small(algo), *masked(), *words, *LOGGED]
    train(*words, "out=unbroken")
    rlexp.resume(stop_at([94], *words))
    assert_same_run("unbroken", "stopped")
    assert main(["eval", "unbroken", "episodes=5", "deterministic=false"]) == main(["export", "unbroken"]) == 0

    policy, env = rlexp.load_policy("unbroken"), rlexp.load_env("unbroken")
    session = onnxruntime.InferenceSession("unbroken/final.onnx")
    for seed in range(12):
        obs, info = env.reset(seed=seed)
        action, seen = (
            policy(obs, action_mask=info["action_mask"]),
            obs["observation"] if isinstance(obs, dict) else obs,
        )
        feed = {
            session.get_inputs()[0].name: np.array([seen]),
            "action_mask": np.array([env.get_wrapper_attr("action_masks")()], bool),
        }
        np.testing.assert_array_equal(session.run(None, feed)[0][0], action)
        env.step(action)
    with pytest.raises(RequestError, match="action_mask="):
        policy(obs)


def test_the_worked_example_of_a_policy():
    trainer = trainer_of(*small("ppo"), *masked(), "engine=eager")
    network = trainer.agent.network.module
    network.head.weight.data.zero_(), network.head.bias.data.copy_(torch.tensor([1.0, 2, 3, 9]))
    distribution = network.distribution(torch.tensor([[1, 0, 1, 0, 1]]))
    assert distribution.snapshot().exp()[0].tolist() == pytest.approx([0.11920, 0, 0.88080, 0], abs=1e-5)
    assert distribution.entropy().item() == pytest.approx(0.36533, abs=1e-5)
    distribution.entropy().backward()
    assert network.head.bias.grad[1::2].tolist() == [0, 0] and network.head.bias.grad.isfinite().all()


@pytest.mark.parametrize(
    ("algo", "words", "target"),
    [
        ("dqn", "", 3.7),
        ("double_dqn", "", 3.7),
        ("soft_dqn", "algo.bootstrap.temperature=1", 1 + 0.9 * math.log(math.e + math.e**3)),
        (
            "munchausen_dqn",  # the mask of s leaves only the action taken, whose log-probability is then 0
            "algo.bootstrap.temperature=1",
            1 + 0.9 * math.log(math.e + math.e**3),
        ),
    ],
)
def test_a_target_is_built_on_the_best_action_that_the_next_state_allows(algo, words, target, monkeypatch):
    """Q(s, ·) = Q̄(s′, ·) = (1, 5, 3, 9), of which s′ allows the first and the third. r = 1 and c = 0.9."""
    agent = trainer_of(*small(algo), *masked(), *words.split(), "engine=eager").agent
    real = QNetwork.outputs
    monkeypatch.setattr(QNetwork, "outputs", lambda *given: 0 * real(*given) + torch.tensor([[1.0], [5], [3], [9]]))
    columns = {"obs": [[1, 0, 1, 1, 1]], "next_obs": [[2, 0, 1, 0, 1]], "action": [[0]]}
    columns |= {"reward": [1.0], "discount": [0.9], "terminated": [0.0]}
    batch = ReplayBatch(**{name: torch.tensor(values) for name, values in columns.items()})
    state = agent.updater.state | {"q": agent.updater.state["q"].clone().requires_grad_()}
    update = agent.learner.update(state, batch, {"learning_rate": torch.tensor(0.0)}, "update")
    assert update.metrics["td_error_abs"].item() == pytest.approx(target - 1)


@pytest.mark.parametrize("words", ["q_table algo.learning_rate=0.5", "dqn buffer=prioritized buffer.n_step=3"])
def test_no_value_is_lifted_by_an_action_that_is_never_tried(words):
    """Every step costs. A table's untried entries stay at 1, and an n-step batch must bring the last step's mask."""
    algo, *words = words.split()
    trainer = trainer_of(*small(algo), *masked(), *words, "engine=eager", "algo.gamma=0.9")
    advance(trainer, 600 if algo == "q_table" else 30)
    if algo == "q_table":
        table = trainer.agent.updater.state["q"].view(6, 4)[1:]
        assert table[table != 1].max() < -2.5  # with a bootstrap from 1, it would be above −1
    else:
        following = trainer.agent.buffer.sample(trainer.agent.buffer.draw(200))["next_obs"]
        np.testing.assert_array_equal(following[:, 1:] == 0, [allowed(s) | (s == 0) for s in following[:, 0]])


def test_collected_episodes_keep_their_masks_for_cloning(capsys):
    train(*small("ppo"), *masked(way="obs", multi="true"), "out=teacher")
    assert main(["collect", "teacher", "episodes=12", "random_episodes=6", "out=data"]) == 0
    assert "env.action_masks=true" in capsys.readouterr().out.partition("To learn from them")[2]
    episode = minari.MinariDataset("data/data")[0]
    assert (episode.infos["action_mask"][0] == allowed(episode.observations["observation"][0], (4, 2))).all()
    words = ["algo=bc", *masked(way="obs", multi="true"), "algo.n_epochs=2", "test.episodes=20"]
    assert rows(train(*words, "dataset=data").folder)[0]["bc/entropy"] < math.log(6)  # 8 actions without the masks
    assert "no action masks" not in capsys.readouterr().err

    arrays = {"observations": np.array([1, 2]), "actions": np.array([1, 3])}
    np.savez("plain.npz", **arrays), np.savez("wrong.npz", **arrays, action_masks=[[1, 1, 0, 1], [1, 1, 0, 1]])
    train("algo=bc", *masked(), "algo.n_epochs=1", "dataset=plain.npz", "test.episodes=5")
    assert "holds no action masks" in capsys.readouterr().err
    with pytest.raises(RequestError, match="an action that its mask forbids, first in row 1"):
        train("algo=bc", *masked(), "dataset=wrong.npz")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (masked(fault="[0,0,0,0]"), "step 6.* allows no action"),
        ([*masked(fault="[0,0,0,0]"), "env.vector=async"], "step 6.* allows no action"),
        (masked(multi="true", fault="[1,1,1,1,0,0]"), "step 6.* allows no action"),
        (masked(fault="[1,1,1]"), r"step 6.* shape \(3,\), where \(4,\) is needed"),
        (masked(fault="[0,1,2,3]"), "step 6.* other than 0 and 1"),
        (masked("batch", fault="[0,0,0,0]"), "step 6.* allows no action"),
        (masked("PickyTensors-v0", empty_at=4), "step 6.* allows no action"),
        (masked("PickyTensors-v0", way="info"), r"action_masks\(self, state\)"),
        (masked(way="none"), "no action_masks.. method"),
        (["env=Pendulum", "env.action_masks=true", "env.vector=sync"], "needs discrete actions"),
        (["algo=sac", "env=Pendulum", "env.action_masks=true"], "algo=sac does not take env.action_masks"),
    ],
)
@pytest.mark.one_in(2)
def test_a_bad_mask_is_named_with_its_step(words, message):
    with pytest.raises((RunError, RequestError), match=message):
        train("algo=a2c", "env.n_envs=2", "steps=40", *words)


@pytest.mark.parametrize(
    "words",
    [
        *(masked(way=way) for way in WAYS),
        [*masked(way="info"), "env.vector=async"],
        *(masked("batch", way=way) for way in ("info", "obs")),
        *(masked("PickyTensors-v0", way=way) for way in WAYS),
    ],
)
@pytest.mark.one_in(3)
def test_masks_that_are_offered_and_not_used_are_pointed_out_once(words, capsys):
    words = words + ["env.kwargs.lenient=true"] * ("Tensors" not in words[0])
    train("algo=a2c", *words, "env.action_masks=false", "env.n_envs=2", "steps=30", *LOGGED, "engine=eager")
    assert capsys.readouterr().err.count("env.action_masks=true") == 1


@pytest.mark.parametrize("mask", [[1, 0, 1, 0, 1, 1], [[1, 0, 1], [0, 1, 1]], np.float32([[1, 0, 1, 0, 1, 1]])])
def test_a_mask_may_be_flat_or_have_a_part_for_each_component(mask):
    assert forbidden_by(mask, [3, 3]).tolist() == [False, True, False, True, False, False]


def test_random_actions_are_uniform_among_the_allowed():
    codec, forbidden = (
        ActionCodec(gym.MultiDiscrete([4, 2])),
        np.tile([False, True, False, False, True, False], (9000, 1)),
    )
    first, second = codec.random_rows(9000, np.random.default_rng(0), forbidden).T
    assert np.bincount(first).tolist() == pytest.approx([3000, 0, 3000, 3000], rel=0.05) and (second == 1).all()


class Reversed(gymnasium.ActionWrapper):
    def action(self, action):
        return 5 - action


def reversed_mask(env):
    return env.unwrapped._mask()[::-1]


def test_a_wrapper_that_changes_actions_is_pointed_out_unless_the_mask_comes_from_outside_it(capsys):
    masker = (
        f"{{_target_:sb3_contrib.common.wrappers.ActionMasker,action_mask_fn:{{_target_:{__name__}.reversed_mask}}}}"
    )
    words = [*small("a2c"), *masked(way="method"), "steps=48", "engine=eager"]
    train(*words, f"env.wrappers=[{__name__}.Reversed,{masker}]")
    assert capsys.readouterr().err == ""
    train(*words, f"env.wrappers=[{__name__}.Reversed]", "env.kwargs.lenient=true")
    assert "Reversed changes actions" in capsys.readouterr().err
