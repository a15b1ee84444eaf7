"""The built-in presets fit their algorithms, and each algorithm learns by name alone."""

import math

import pytest

import rlexp
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.merging import merge
from rlexp.config.plans import make_plan
from rlexp.config.presets import all_presets
from rlexp.config.saved import resolve

PRESETS = all_presets(Library())
SEEDS, NEEDED = range(5), 4
MARKS = {
    "sac": ("Pendulum", -185),
    "td3": ("Pendulum", -200),
    "ddpg": ("Pendulum", -200),
    "ppo": ("CartPole", 475),
    "dqn": ("CartPole", 475),
    "double_dqn": ("CartPole", 400),
    "dueling_dqn": ("CartPole", 400),
    "noisy_dqn": ("CartPole", 400),
    "per_dqn": ("CartPole", 400),
    "c51": ("CartPole", 400),
    "qrdqn": ("CartPole", 400),
    "rainbow": ("CartPole", 400),
    "dqn_reg": ("CartPole", 400),
    "dqn_clipped": ("CartPole", 400),
    "soft_dqn": ("CartPole", 400),
    "munchausen_dqn": ("CartPole", 400),
    "reinforce": ("CartPole", 400),
    "a2c": ("CartPole", 400),
    "ppg": ("CartPole", 400),
    "sarsa": ("CartPole", 195),
    "avg_reward_dqn": ("CartPole", 195),
    "q_table": ("Taxi", 7),
}


def config_of(algo, env, *overrides):
    return resolve(compose(Library(), [f"algo={algo}", f"env={env}", *overrides]).config)


def final_return(algo, env, seed):
    return rlexp.train(f"algo={algo}", f"env={env}", f"seed={seed}", "log.verbose=0").test_return_mean


@pytest.mark.parametrize(("kind", "algo", "env"), PRESETS)
def test_a_preset_has_only_its_algorithms_keys_and_makes_a_plan(kind, algo, env):
    library, name = Library(), f"{kind}/{algo}/{env}"
    env = "Pong" if env == "Atari" else env
    # Composing skips a built-in preset's unknown keys, so a misspelt one would go unnoticed.
    merge(config_of(algo, env, "preset=none"), library.load(f"preset/{name}"), "refuse", f" in {name}")

    composed = compose(library, [f"algo={algo}", f"env={env}", f"preset={kind}"])
    assert composed.preset_note == f"preset {name}"
    plan = make_plan(resolve(composed.config), composed.preset_note, "rlexp")
    assert plan.settings.eval.stop_at is None


def test_the_atari_preset_is_for_any_game_with_the_standard_preprocessing():
    for env in ("Breakout", "ALE/Boxing-v5", "ale_py:PongNoFrameskip-v4"):
        assert config_of("ppo", env)["algo"]["clip_range"] == "lin_0.1"
    assert config_of("ppo", "Pong", "env.atari=false")["algo"]["clip_range"] == 0.2


def test_presets_keep_what_defines_a_variant():
    for algo in ("noisy_dqn", "rainbow"):
        keys = config_of(algo, "CartPole")["algo"]
        assert keys["noisy"] and keys["exploration_initial_eps"] == keys["exploration_final_eps"] == 0
    assert config_of("rainbow", "CartPole")["buffer"]["n_step"] == 3
    assert config_of("sarsa", "CartPole")["buffer"]["capacity"] <= 10_000
    ppg = config_of("ppg", "CartPole")
    assert ppg["steps"] >= 3 * ppg["algo"]["n_policy_iterations"] * ppg["algo"]["n_steps"] * ppg["env"]["n_envs"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", MARKS)
def test_it_learns_by_name_alone_on_four_of_five_seeds(algo):
    env, mark = MARKS[algo]
    scores = []
    for seed in SEEDS:
        scores.append(final_return(algo, env, seed))
        print(f"{algo} on {env}, seed {seed}: {scores[-1]:.1f} (mark {mark})")
        if sum(score >= mark for score in scores) == NEEDED:
            return
    pytest.fail(f"Fewer than {NEEDED} of {scores} reach {mark}.")


@pytest.mark.slow
def test_qdiff_dqn_runs_by_name_alone():
    assert math.isfinite(final_return("qdiff_dqn", "CartPole", 0))
