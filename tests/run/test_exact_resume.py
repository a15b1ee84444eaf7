"""A run that was stopped and continued in a new process is, bit for bit, one that was never stopped."""

import importlib.util
import shutil
from pathlib import Path

import pytest

import rlexp
from rlexp.core.errors import Interrupted
from tests.support import forks
from tests.support.running import ALGOS, command, same_weights, small, train
from tests.support.stateful import Tally
from tests.support.stopping import LOGGED, assert_same_run, callbacks, part, stop_at, summary

STOP = 94
"""Vector step 47 of two environments: inside an episode, a rollout and a log row, and before the buffer wraps."""

OURS = "tests.support.stateful"
NORMALISED = "env.normalize_obs=true env.normalize_reward=true"
BY_EPISODES = "algo.train_freq=null algo.episodes_per_rollout=1 algo.gradient_steps=-1"
SETTINGS = {
    "prioritized-3-step": ("sac", "buffer=prioritized buffer.n_step=3 buffer.capacity=61 algo.train_freq=3"),
    "prioritized-next-actions": ("sarsa", "buffer=prioritized buffer.n_step=2 buffer.capacity=61"),
    "sweeping-sampler": ("q_table", "buffer.sampler=sweep"),
    "ou-noise": ("td3", "algo.noise.type=ornstein_uhlenbeck algo.learning_rate=lin_1e-3"),
    "sac-gsde": ("sac", "algo.use_sde=true algo.sde_sample_freq=4 algo.train_freq=9 algo.use_sde_at_warmup=true"),
    "ppo-gsde-normalised": ("ppo", f"env=Pendulum algo.use_sde=true {NORMALISED}"),
    "ppo-kl-stop": ("ppo", "algo.target_kl=1e-4 algo.learning_rate=0.003 algo.n_epochs=6"),
    "sac-normalised": ("sac", NORMALISED),
    "episodes-per-rollout": ("dqn", BY_EPISODES),
    "pieces-off-policy": ("td3", f"algo._target_={OURS}.ShapedTD3 {BY_EPISODES}"),
    "pieces-on-policy": ("ppo", f"algo._target_={OURS}.ShapedPPO env=Pendulum"),
    "her": ("sac", f"env=PointReach buffer=her buffer.capacity=37 {NORMALISED}"),
    "hac-three-levels": (
        "hac",
        "env=PointReach algo.levels=3 algo.goal=null algo.projection=null algo.tolerance=null env.normalize_obs=true",
    ),
    "eager": ("dqn", "engine=eager"),
    "by-episodes": ("dqn", "log.x_axis=episodes log.every_episodes=2 eval.every_episodes=3 eval.deterministic=false"),
    "stateful-wrapper": ("dqn", f"env.wrappers=[{OURS}.Ageing]"),
    "Box2D-LunarLander": ("dqn", "env=LunarLander env.kwargs.enable_wind=true"),
    "Box2D-BipedalWalker": ("sac", "env=BipedalWalker"),
    "mujoco-Hopper": ("sac", "env=Hopper"),
}


def assert_resumes_exactly(*overrides, also=()):
    train(*overrides, callbacks(*also), "out=unbroken")
    stop_at([STOP], *overrides, also=also)
    assert "Warning" not in forks.run("resume", "stopped")
    assert summary("stopped")["updates"] > 0
    assert_same_run("unbroken", "stopped")


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.one_in(3)
def test_every_algorithm(algo):
    assert_resumes_exactly(*small(algo), *LOGGED)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.one_in(2)
def test_settings_that_add_state(name):
    if (package := name.partition("-")[0]) in ("Box2D", "mujoco") and not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    algo, overrides = SETTINGS[name]
    assert_resumes_exactly(*small(algo), *LOGGED, *overrides.split())


def test_a_callbacks_state_and_the_global_generators():
    assert_resumes_exactly(*small("dqn"), *LOGGED, also=[part(Tally)])


@pytest.mark.parametrize("algo", ["per_dqn", "ppg"])
@pytest.mark.one_in(2)
def test_many_stops_on_and_beside_every_kind_of_boundary(algo):
    """The first step, warm-up's end, an evaluation, a rollout's end, a row, and the last step."""
    stops = [2, 20, 60, 72, 96, 198, 200]
    train(*small(algo), *LOGGED, "out=unbroken")
    stop_at(stops, *small(algo), *LOGGED)
    for _ in stops[1:]:
        with pytest.raises(Interrupted):
            rlexp.resume("stopped")
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")


def test_the_installed_command_resumes_a_moved_folder_with_spaces_and_accents():
    overrides = [*small("sac"), *LOGGED]
    train(*overrides, "out=unbroken")
    stop_at([STOP], *overrides, out="première étape")
    Path("l'été 2").mkdir()
    moved = shutil.move("première étape", "l'été 2/déjà vu [1]")
    result = command("resume", moved)
    assert result.returncode == 0, result.stderr
    assert_same_run("unbroken", moved)
    assert not Path("première étape").exists()


def test_saving_and_logging_change_nothing_that_is_learned():
    train(*small("rainbow"), "log.every_steps=0", "out=plain")
    train(*small("rainbow"), *LOGGED, "checkpoint.every_steps=14", "logger=tensorboard", "out=busy")
    assert same_weights("plain", "busy")


@pytest.mark.gpu
@pytest.mark.parametrize("algo", ["sac", "rainbow", "ppo"])
def test_on_a_gpu_and_from_it_to_a_cpu(algo):
    overrides = [*small(algo), *LOGGED, "device=cuda", "engine=cuda_graph"]
    train(*overrides, "out=unbroken")
    shutil.copytree(stop_at([STOP], *overrides), "copy")
    assert command("resume", "stopped").returncode == 0
    assert_same_run("unbroken", "stopped")
    result = rlexp.resume("copy", "device=cpu")
    assert (result.status, result.device, result.updates) == ("finished", "cpu", summary("unbroken")["updates"])
