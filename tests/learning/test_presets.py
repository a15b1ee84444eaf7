"""The built-in presets fit their algorithms, and each algorithm learns by name alone."""

import math
import statistics
from itertools import product

import pytest

import rlexp
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.merging import merge
from rlexp.config.plans import make_plan
from rlexp.config.presets import all_presets
from rlexp.config.saved import resolve
from rlexp.engines import guarded
from rlexp.run.callbacks import Callback
from tests.support.running import needs_a_dataset, pretrained, train

PRESETS = all_presets(Library())
VARIANTS_OF_DQN = "double_dqn dueling_dqn noisy_dqn per_dqn c51 dqn_reg dqn_clipped soft_dqn munchausen_dqn"
CLASSIC_CONTROL = ("CartPole", "Acrobot", "MountainCar", "MountainCarContinuous", "Pendulum")
MARKS = [
    (algo, env, mark)
    for env, mark, algos in [
        ("CartPole", 475, "dqn qrdqn rainbow ppo a2c"),
        ("CartPole", 400, f"{VARIANTS_OF_DQN} reinforce ppg discrete_sac pqn iqn"),
        ("CartPole", 195, "sarsa avg_reward_dqn"),
        ("Acrobot", -90, "dqn qrdqn ppo"),
        ("MountainCar", -120, "dqn qrdqn"),
        ("Pendulum", -175, "sac td3"),
        ("Pendulum", -200, "ppo ddpg tqc crossq redq droq flash_sac"),
        ("MountainCarContinuous", 90, "sac"),
        ("LunarLander", 200, "ppo dqn"),
        ("Taxi", 7, "q_table"),
        ("TaxiMasked", 7, "ppo dqn"),
        ("CartPoleNoVel", 475, "recurrent_ppo dqn"),
        ("PendulumNoVel", -250, "sac"),
        ("RepeatPreviousEasy", 0.9, "recurrent_ppo"),
    ]
    for algo in algos.split()
]


def config_of(algo, env, *overrides):
    return resolve(compose(Library(), [f"algo={algo}", f"env={env}", *overrides]).config)


def by_name(algo, env, seed):
    return rlexp.train(f"algo={algo}", f"env={env}", f"seed={seed}", "log.verbose=0")


@pytest.mark.parametrize(("kind", "algo", "env"), PRESETS)
@pytest.mark.one_in(2)
def test_a_preset_has_only_its_algorithms_keys_and_makes_a_plan(kind, algo, env):
    library, name = Library(), f"{kind}/{algo}/{env}"
    env = "Pong" if env == "Atari" else env
    # Composing skips a built-in preset's unknown keys, so a misspelt one would go unnoticed.
    merge(config_of(algo, env, "preset=none"), library.load(f"preset/{name}"), "refuse", f" in {name}")

    data = ["dataset=unread"] * needs_a_dataset(algo)
    composed = compose(library, [f"algo={algo}", f"env={env}", f"preset={kind}", *data])
    assert composed.preset_note == f"preset {name}"
    plan = make_plan(resolve(composed.config), composed.preset_note, "rlexp")
    assert plan.settings.eval.stop_at is None


@pytest.mark.parametrize("env", [env for kind, algo, env in PRESETS if (kind, algo) == ("tuned", "dqn")])
def test_a_variant_that_refuses_n_step_returns_inherits_none(env):
    assert config_of("munchausen_dqn", env)["buffer"]["n_step"] == 1


def test_the_clipped_loss_keeps_the_settings_on_which_it_learns_acrobot():
    config = config_of("dqn_clipped", "Acrobot")
    assert config["buffer"]["n_step"] == 1
    assert not config["env"]["normalize_reward"] and not config["algo"]["layer_norm"]


def test_the_atari_preset_is_for_any_game_with_the_standard_preprocessing():
    for env in ("Breakout", "ALE/Boxing-v5", "ale_py:PongNoFrameskip-v4"):
        assert config_of("ppo", env)["algo"]["clip_range"] == "lin_0.1"
    assert config_of("ppo", "Pong", "env.atari=false")["algo"]["clip_range"] == 0.2


def test_presets_keep_what_defines_a_variant():
    droq = config_of("droq", "MountainCarContinuous")["algo"]
    assert (droq["train_freq"], droq["gradient_steps"], droq["use_sde"]) == (1, 20, True)
    for algo, env in product(("noisy_dqn", "rainbow"), ("CartPole", "MountainCar", "Pong")):
        keys = config_of(algo, env)["algo"]
        assert keys["noisy"] and keys["exploration_initial_eps"] == keys["exploration_final_eps"] == 0
    assert config_of("rainbow", "CartPole")["buffer"]["n_step"] == 3
    assert config_of("sarsa", "CartPole")["buffer"]["capacity"] <= 10_000
    ppg = config_of("ppg", "CartPole")
    assert ppg["steps"] >= 3 * ppg["algo"]["n_policy_iterations"] * ppg["algo"]["n_steps"] * ppg["env"]["n_envs"]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "env", "mark"), MARKS)
def test_it_learns_by_name_alone_on_all_seeds_but_one(algo, env, mark):
    seeds = 3 if env == "LunarLander" else 10 if env in CLASSIC_CONTROL else 5
    results = [by_name(algo, env, seed) for seed in range(seeds)]
    scores = [result.test_return_mean for result in results]
    seconds = statistics.median(result.seconds["total"] for result in results)
    listed = ", ".join(f"{score:.{1 + (abs(mark) < 1)}f}" for score in scores)
    print(f"| {env} | {algo} | {mark} | {listed} | {results[0].steps:,} | {seconds:.0f} |")
    assert {result.engine for result in results} == {"cpu_graph"}  # so no audit raised an alarm
    assert sum(score < mark for score in scores) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "algo", "env"), PRESETS)
def test_no_audit_raises_a_false_alarm(kind, algo, env, monkeypatch):
    """A named engine would fail on one. Audits may take a third of the time here, and come as often as that allows."""
    monkeypatch.setattr(guarded, "_SHARE_OF_TIME", 0.33)
    monkeypatch.setattr(guarded, "_SPACING", 1.1)
    env = "Pong" if env == "Atari" else env
    keys = config_of(algo, env, f"preset={kind}")["algo"]
    words = ["algo.learning_starts=300", "buffer.capacity=5000"] if "learning_starts" in keys else []
    words += pretrained(env) if algo == "awac" or needs_a_dataset(algo) else []
    words += [f"algo={algo}", f"env={env}", f"preset={kind}", "engine=cpu_graph", "horizon=1e5"]
    result = train(*words, f"callbacks=[{__name__}.StopOnceItHasLearned]", "steps=1e6")
    assert result.updates > 0 and result.audits["count"] > 4


class StopOnceItHasLearned(Callback):
    def on_rollout_start(self, run):
        if run.trainer.agent.updater.calls >= 30:
            run.stop()


@pytest.mark.slow
def test_qdiff_dqn_runs_by_name_alone():
    assert math.isfinite(by_name("qdiff_dqn", "CartPole", 0).test_return_mean)
