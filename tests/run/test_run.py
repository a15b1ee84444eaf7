"""Limits, callbacks, starting from saved weights, and what a run reports."""

import json
from pathlib import Path
from typing import ClassVar

import pytest

import rlexp
from rlexp.core.errors import RequestError
from rlexp.run.callbacks import Callback
from tests.support.running import rows, same_weights, small, train
from tests.support.stateful import WALK
from tests.support.stopping import LOGGED, callbacks, part


def walk(*overrides):
    """Two episodes end every 20 steps."""
    return train(*small("sac"), WALK, *overrides)


@pytest.mark.parametrize(
    ("limit", "steps", "raised", "then"),
    [
        ("steps=51", 52, "steps=71", 72),
        ("max_episodes=5", 60, "max_episodes=8", 80),
        ("max_epochs=2", 80, "max_epochs=3", 120),
        ("eval.stop_at=-100", 40, "eval.stop_at=null", 200),
    ],
)
def test_a_limit_ends_the_run_and_raising_it_goes_on(limit, steps, raised, then):
    result = walk(limit, "eval.every_steps=40", "eval.episodes=1")
    assert (result.status, result.steps, result.stopped_by) == ("finished", steps, limit.partition("=")[0])
    assert rlexp.resume(result.folder).steps == steps
    assert rlexp.resume(result.folder, raised).steps == then


@pytest.mark.parametrize("limit", ["max_epochs=2", "eval.stop_at=1"])
def test_a_limit_that_needs_evaluation_is_refused_without_it(limit):
    with pytest.raises(RequestError, match=r"eval.every_steps"):
        walk(limit)


class Recorder(Callback):
    calls: ClassVar[list] = []

    def __init__(self, stop_at: int):
        self._stop_at = stop_at

    def on_training_start(self, run):
        self.calls[:] = ["start"]

    def on_rollout_start(self, run):
        self.calls.append("rollout")

    def on_step(self, run, step):
        run.logger.record("mine/action", run.policy([1.0])[0], exclude="stdout")
        return run.progress.steps < self._stop_at

    def on_rollout_end(self, run, rollout):
        self.calls.append((rollout.steps, rollout.episodes, rollout.mean_return is not None, rollout.goes_on))

    def on_epoch_end(self, run, scores):
        self.calls.append(f"length {scores['mean_ep_length']}")

    def on_training_end(self, run):
        self.calls.append("end")


def test_callbacks_hear_of_everything_in_order_and_can_stop_the_run():
    result = walk("algo.train_freq=6", "eval.every_steps=30", callbacks(part(Recorder, stop_at=36)))
    assert Recorder.calls == [
        *("start", "rollout", (12, 0, False, True), "rollout", (12, 2, True, True)),
        *("rollout", "length 10.0", (12, 0, False, False), "end"),
    ]
    assert (result.status, result.steps, result.stopped_by) == ("finished", 36, "Recorder")
    assert all("mine/action" in row for row in rows(result.folder))


def test_init_from_takes_the_weights_and_statistics_and_nothing_else():
    normalised = "env.normalize_obs=true"
    walk(normalised, "out=first")
    result = walk(normalised, "init_from=latest", "seed=1", "steps=0", "out=second")
    assert (result.steps, result.updates, same_weights("first", "second")) == (0, 0, True)
    assert rlexp.load_policy("first")([0.5]) == rlexp.load_policy("second")([0.5])
    assert "init_from: first" in Path("second/config.yaml").read_text()
    refusals = {"algo.net_arch=[8]": "do not fit", "algo.activation=tanh": "algo.activation=relu"}
    refusals |= {"env.normalize_obs=false": "env.normalize_obs=true", "env=Pendulum": "is for observations"}
    for change, message in refusals.items():
        with pytest.raises(RequestError, match=message):
            train(*small("sac"), WALK, normalised, "init_from=first/final.safetensors", change, "out=refused")
    assert not Path("refused").exists()


def test_a_resume_does_not_need_the_file_that_the_run_started_from():
    walk("steps=0", "out=first")
    walk("init_from=first/final.safetensors", "out=second")
    Path("first/final.safetensors").unlink()
    assert rlexp.resume("second", "steps=220").steps == 220


_SCORES = "mean_reward std_reward min_reward max_reward median_reward mean_ep_length std_ep_length"
_TIMES = "fps total_timesteps episodes collect_mean update_mean collect_to_update_ratio eval_seconds time_elapsed"
_PPO = "policy_gradient_loss value_loss entropy_loss loss approx_kl clip_fraction clip_range explained_variance"
TRAIN_METRICS = {
    "q_table": "td_error",
    "dqn": "loss td_error_abs",
    "avg_reward_dqn": "loss td_error_abs rho",
    "td3": "actor_loss critic_loss critic_value target_critic_value",
    "sac": "actor_loss critic_loss ent_coef ent_coef_loss",
    "a2c": "policy_loss value_loss entropy_loss explained_variance",
    "ppo": f"{_PPO} std",
    "ppg": f"{_PPO} aux_learning_rate n_aux_updates aux_kl_loss aux_value_loss aux_true_value_loss",
}


@pytest.mark.parametrize("algo", TRAIN_METRICS)
@pytest.mark.one_in(2)
def test_metrics_have_stable_baselines3s_names(algo):
    result = train(*small(algo), *LOGGED, *([WALK] if algo == "ppo" else []))
    success = " success_rate" if algo == "ppo" else ""
    groups = {
        "train": f"learning_rate n_updates {TRAIN_METRICS[algo]}",
        "rollout": "ep_rew_mean ep_rew ep_len_mean" + success + (" exploration_rate" if "q" in algo else ""),
        "eval": _SCORES + success,
        "test": _SCORES + success,
        "time": _TIMES,
    }
    logged = rows(result.folder)
    assert set().union(*logged) >= {f"{group}/{name}" for group, names in groups.items() for name in names.split()}
    assert logged[-1]["train/n_updates"] == result.updates
    assert not {"train/loss", "train/critic_loss", "time/collect_to_update_ratio"} & set(logged[0])


def test_the_summary_is_the_result_and_its_times_add_up():
    result = walk(*LOGGED, "seed=3", "out=run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary | {"folder": Path("run")} == result
    assert [summary[key] for key in ("format", "status", "algo", "seed", "steps", "episodes", "updates", "device")] == [
        *(1, "finished", "sac", 3, 200, 20, 90, "cpu")
    ]
    seconds = summary["seconds"]
    assert seconds["train"] == pytest.approx(seconds["collect"] + seconds["update"])
    assert seconds["total"] >= seconds["setup"] + seconds["train"] + seconds["eval"]
    assert summary["command"].startswith("rlexp ") and {"rlexp", "torch", "gymnasium"} <= set(summary["versions"])
