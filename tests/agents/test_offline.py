"""Cloning, AWAC and the three phases."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import Interrupted, RequestError
from rlexp.envs import EnvRecipe
from rlexp.losses.policy import advantage_weights
from rlexp.run.callbacks import Callback
from tests.support import forks
from tests.support.datasets import random_dataset, random_steps
from tests.support.parts import trainer_of
from tests.support.probes import probe
from tests.support.running import QUIET, pretrained, rows, same_weights, small, train, weights
from tests.support.stopping import LOGGED, assert_same_run, callbacks, part, stop_at


def probe_data(task, count=400, choose=None, **kwargs):
    np.savez(
        "data.npz", **random_steps(EnvRecipe(f"tests.support.probes:{task}Probe-v0", kwargs=kwargs), count, choose)
    )
    return [*probe(task, **kwargs), "dataset=data.npz", "algo.net_arch=[16]"]


def test_awacs_weights_and_loss():
    weight = advantage_weights(torch.tensor([0, 2 * math.log(3)]), beta=2)
    assert weight.tolist() == pytest.approx([0.5, 1.5])
    assert -(weight * torch.tensor([-1.0, -2.0])).mean().item() == pytest.approx(1.75)


@pytest.mark.parametrize("use_sde", [False, True])
def test_a_stored_action_scores_as_it_did_when_drawn_and_a_bound_scores_finitely(use_sde):
    agent = trainer_of(*small("sac"), f"algo.use_sde={use_sde}", "engine=eager").agent
    actor, state, obs = agent.network, agent.updater.state, torch.linspace(-1, 1, 12).reshape(4, 3)
    noise = torch.from_numpy(actor.module.exploration_noise(4).zeros()) + 0.7
    action, log_prob = actor.sample(state, obs, noise)
    assert actor.score(state, obs, action)[0].tolist() == pytest.approx(log_prob.tolist(), abs=1e-3)
    assert actor.score(state, obs, action.sign())[0].isfinite().all()


@pytest.mark.parametrize("box", [False, True])
def test_cloning_copies_the_demonstrator_whatever_the_rewards(box):
    data = probe_data("Match", choose=lambda state: np.float32([0.5 - state]) if box else 1 - state, box=box)
    policy = rlexp.load_policy(train("algo=bc", *data, "algo.learning_rate=lin_0.02", "algo.n_epochs=30").folder)
    assert np.ravel([policy(0), policy(1)]) == pytest.approx([0.5, -0.5] if box else [1, 0], abs=0.02)


@pytest.mark.parametrize(("task", "best"), [("TimeLimit", 1), ("Successor", 0)])
@pytest.mark.parametrize("algo", ["awac", "sac"])
def test_random_data_is_enough_and_its_time_limits_are_not_terminal(algo, task, best):
    rates = ["algo.learning_rate=lin_0.002", "algo.critic_learning_rate=lin_0.02", "algo.tau=0.2", "algo.gamma=0.9"]
    budget = ["steps=0", "algo.batch_size=32", "algo.pretrain.clone_updates=10", "algo.pretrain.offline_updates=1000"]
    result = train(f"algo={algo}", *probe_data(task, box=True), *rates, *budget)
    assert (result.steps, result.updates, int(rlexp.load_policy(result.folder)(0).item() > 0)) == (0, 1010, best)


class Epochs(Callback):
    def on_data_epoch_end(self, run, epoch):
        run.logger.record("epoch_ended", epoch)


def test_an_epoch_is_each_row_once_and_cloning_reports_by_batch(monkeypatch):
    agent, drawn = trainer_of(*small("bc")).agent, []
    monkeypatch.setattr(agent.updater, "run", lambda phase, source, draws: drawn.append(draws["index"]))
    for agent.progress.offline_updates in range(10):
        agent.stages[0].learn()
    first, second = np.concatenate(drawn[:5]).tolist(), np.concatenate(drawn[5:]).tolist()
    assert sorted(first) == sorted(second) == list(range(70)) and first != second

    budget = ["algo.n_epochs=auto", "algo.n_batches=202", "algo.l2_coef=0.5"]
    logged = rows(train(*small("bc"), *budget, callbacks(part(Epochs))).folder)
    names = ("bc/batch_num", "bc/n_updates", "bc/epoch_num", "bc/samples_so_far")
    assert [[row[name] for name in names] for row in logged] == [
        [100, 100, 20, 1400],
        [200, 200, 40, 2800],
        [202, 202, 40, 2832],
    ]
    row = logged[0]
    assert row["epoch_ended"] == 20 and 0 < row["bc/prob_true_act"] < 1 and row["bc/batch_size"] == 16
    parts = row["bc/neglogp"] - 1e-3 * row["bc/entropy"] + 0.5 * row["bc/l2_norm"]
    assert row["bc/loss"] == pytest.approx(parts) == row["bc/neglogp"] + row["bc/ent_loss"] + row["bc/l2_loss"]


@pytest.mark.parametrize("algo", ["sac", "awac"])
def test_three_phases_with_their_own_metrics(algo, capsys):
    words = [*small(algo), *pretrained("Pendulum"), "log.verbose=1", "eval.every_steps=200", "eval.episodes=1"]
    logged = rows(train(*words, "eval.every_updates=100", "log.every_steps=200").folder)
    cloning, offline, online = ({key for key in row if "train/" in key} for row in logged)
    common = {"actor_loss", "n_updates", "learning_rate"}
    rl = common | {"critic_loss"} | ({"ent_coef", "ent_coef_loss"} if algo == "sac" else set())
    assert cloning == {f"pretrain/{name}" for name in common | {"actor_mse_loss"}}
    assert (offline, online) == ({f"pretrain/{name}" for name in rl}, {f"train/{name}" for name in rl})
    assert [row.get("pretrain/n_updates", row.get("train/n_updates")) for row in logged] == [7, 16, 90]
    assert all("eval/mean_reward" in row for row in logged)
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("cloning 7/7", "offline updates 9/9", "step 200/200"))


def test_the_cloning_phase_moves_only_the_actor_and_the_data_fills_replay_with_no_warm_up():
    agent = trainer_of(*small("awac")).agent
    before = {name: value.clone() for name, value in agent.updater.state.items()}
    agent.stages[0].learn()
    changed = {
        name for name in agent.learner.parts if name in before and (before[name] != agent.updater.state[name]).any()
    }
    assert changed == {"actor"} and agent.buffer.size == 70 and not agent.warming_up
    assert agent.buffer.columns["action"][:70] * 2 == pytest.approx(np.load(random_dataset("Pendulum"))["actions"])


@pytest.mark.parametrize(("algo", "buffer"), [("sac", "uniform"), ("awac", "uniform"), ("sac", "prioritized")])
@pytest.mark.one_in(3)
def test_resume_inside_and_between_the_phases(algo, buffer):
    words = [*small(algo), *pretrained("Pendulum"), *LOGGED, "log.every_updates=4", "env.normalize_obs=true"]
    words += [f"buffer={buffer}"]
    train(*words, "out=unbroken")
    stop_at([3, 7, 10, 16], *words, offline=True)
    for _ in range(3):
        with pytest.raises(Interrupted):
            rlexp.resume("stopped")
    assert "Warning" not in forks.run("resume", "stopped")
    assert_same_run("unbroken", "stopped")


def test_offline_runs_can_be_extended_and_keep_older_checkpoints():
    train(*small("awac"), "out=whole")
    train(*small("awac"), "steps=0", "checkpoint.every_updates=5", "out=offline")
    assert [path.stem[-2:] for path in sorted(Path("offline/checkpoints").iterdir())] == ["15", "16"]
    assert rlexp.resume("offline", "steps=200").steps == 200 and same_weights("whole", "offline")
    train(*small("bc"), "out=long")
    train(*small("bc"), "algo.n_epochs=3", "out=short")
    assert rlexp.resume("short", "algo.n_epochs=40").updates == 200 and same_weights("long", "short")


def test_a_resume_takes_a_moved_data_set_and_refuses_a_changed_one():
    data = dict(np.load(random_dataset("CartPole")))
    np.savez("here.npz", **data)
    stop_at([9], *small("bc"), "dataset=here.npz")
    Path("here.npz").rename("there.npz")
    np.savez("here.npz", **data | {"actions": 1 - data["actions"]})
    with pytest.raises(RequestError, match="data set has changed"):
        rlexp.resume("stopped")
    assert rlexp.resume("stopped", "dataset=there.npz").status == "finished"


@pytest.mark.parametrize("algo", ["ppo", "a2c", "reinforce", "ppg"])
@pytest.mark.one_in(2)
def test_a_cloned_policy_starts_an_on_policy_run(algo):
    cloned = weights(train(*small("bc"), "out=cloned").folder)
    started = weights(train(*small(algo), "init_from=cloned", "steps=0").folder)
    assert all(np.array_equal(array, started[name]) for name, array in cloned.items())


@pytest.mark.parametrize(
    ("algo", "words", "message"),
    [
        ("bc", "dataset=null", "Add dataset="),
        ("bc", "steps=10", "leave steps at 0"),
        ("bc", "algo.n_batches=5", "either algo.n_epochs or algo.n_batches"),
        ("bc", "algo.n_epochs=null", "either algo.n_epochs or algo.n_batches"),
        ("awac", "buffer.capacity=69", "Set buffer.capacity to 70"),
        ("awac", "env.normalize_reward=true", "env.normalize_reward=false"),
        ("ppo", "dataset=any", "Use algo=bc, awac, iql"),
        ("sac", "dataset=any backend=sb3", "Use backend=rlexp"),
    ],
)
def test_a_mistake_is_named(algo, words, message, capsys, tmp_path):
    assert main([*QUIET, *small(algo), *words.split()]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
