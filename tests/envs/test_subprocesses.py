"""`env.vector=async`."""

import itertools
import os
import random
import signal
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import rlexp
from rlexp.core.cores import usable_cores
from rlexp.core.errors import Interrupted, RunError
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.envs import EnvRecipe, Envs, own_generators
from rlexp.envs.worker_process import WorkerProcess
from tests.support import forks, reporting
from tests.support.reporting import AWKWARD
from tests.support.running import QUIET, small, train
from tests.support.stopping import LOGGED, WaitAt, assert_same_run, callbacks, part, stop_at, summary

ASYNC = [*small("a2c"), "env.vector=async", "env.workers=2"]


def workers():
    return [int(path.name) for path in Path("pids").iterdir()]


def is_running(pid):
    """An orphan that has ended stays listed until somebody reaps it."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_it_is_the_same_run_as_in_one_process_and_resumes_exactly_with_all_that_has_state():
    words = [*small("sac"), *LOGGED, "env=Courier", "env.frame_stack=2", "env.curriculum.threshold=0"]
    words += ["env.normalize_obs=true", "env.normalize_reward=true"]
    train(*words, "out=sync")
    stop_at([94], *words, "env.vector=async")
    rlexp.resume("stopped")
    assert_same_run("sync", "stopped")


def played(recipe, count=40):
    rng = np.random.default_rng(0)
    with closing(Envs(recipe, seed=0)) as envs:
        envs.reset()
        steps = [envs.step(envs.spaces.action.random_rows(recipe.n_envs, rng)) for _ in range(count)]
        assert any(step.finished for step in steps)
        return [vars_of(step) for step in steps], envs.state_dict()


def vars_of(step):
    return {name: getattr(step, name) for name in step.__slots__}


@pytest.mark.parametrize(("env_id", "workers"), [("Hopper-v5", 1), ("Hopper-v5", 3), ("Blackjack-v1", 9)])
def test_steps_and_saved_state_are_those_of_sync_for_any_number_of_workers(env_id, workers):
    n = 2 if workers == 9 else 5
    np.testing.assert_equal(played(EnvRecipe(env_id, n, vector="async", workers=workers)), played(EnvRecipe(env_id, n)))


def test_what_an_episode_is_told_before_it_begins_is_as_under_sync():
    task = f"{reporting.__name__}:Counter-v0", 3, {}, [f"{reporting.__name__}.Listener"]
    np.testing.assert_equal(played(EnvRecipe(*task, vector="async", workers=2), 9), played(EnvRecipe(*task), 9))


def test_draws_from_the_global_generators_do_not_depend_on_the_neighbours_in_a_worker():
    task = f"{reporting.__name__}:Gambler-v0", 3
    alone, together = (played(EnvRecipe(*task, vector="async", workers=workers)) for workers in (3, 1))
    np.testing.assert_equal(together, alone)
    assert len({tuple(obs) for obs in alone[0][0]["next_obs"]}) == 3


@pytest.mark.parametrize("by_memory", [True, False])
def test_generators_that_take_turns_draw_what_each_would_alone(by_memory, monkeypatch):
    assert own_generators._PYTHON_MEMORY is not None
    if not by_memory:
        monkeypatch.setattr(own_generators, "_PYTHON_MEMORY", None)

    def draw(turn):
        return [random.gauss(), np.random.randn(), torch.rand(1).item()] if turn % 3 else []

    original, owners, found = np.random.get_bit_generator(), [own_generators.OwnGenerators() for _ in range(2)], {}
    with GLOBAL_GENERATORS.seeded(0):
        for turn, seed in itertools.product(range(9), range(2)):
            owners[seed].restore()
            if not turn:
                own_generators.seed_generators(seed)
            found.setdefault(seed, []).append(draw(turn))
            owners[seed].save()
        np.random.set_bit_generator(original)
        for seed in found:
            own_generators.seed_generators(seed)
            assert found[seed] == [draw(turn) for turn in range(9)]


def test_a_step_that_ends_episodes_takes_one_round_trip(monkeypatch):
    with closing(Envs(EnvRecipe("Pendulum-v1", 4, max_episode_steps=1, vector="async", workers=1), 0)) as envs:
        envs.reset()
        sent, send = [], WorkerProcess.send
        monkeypatch.setattr(WorkerProcess, "send", lambda *given: (sent.append(given), send(*given)))
        assert [len(envs.step(np.zeros((4, 1), np.float32)).finished) for _ in range(3)] == [4] * 3 and len(sent) == 3


def test_a_resume_may_change_the_workers_and_the_way():
    words = [*small("a2c"), *LOGGED, "env.n_envs=3", "env.max_episode_steps=7"]
    train(*words, "env.vector=sync", "out=unbroken")
    stop_at([45, 99, 150], *words, "env.vector=sync")
    for change in ("env.vector=async", "env.workers=1"):
        with pytest.raises(Interrupted):
            rlexp.resume("stopped", change)
    rlexp.resume("stopped", "env.vector=sync")
    assert_same_run("unbroken", "stopped")


def test_a_thousand_environments_take_no_more_processes_than_there_are_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with closing(Envs(EnvRecipe("CartPole-v1", 1024, vector="async"), 0)) as envs:
        envs.reset()
        assert len(np.unique(envs.step(np.zeros((1024, 1), int)).next_obs, axis=0)) == 1024
        assert len(envs.workers.processes) == usable_cores() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ("raise", ZeroDivisionError, "in the process of environment 2\n"),
        ("crash", RunError, "At step 4, the process of environment 2 was killed by signal 9"),
    ],
)
def test_the_one_of_a_workers_environments_that_failed_is_named(fault, kind, message):
    with pytest.raises(kind) as error:
        train(
            *ASYNC, f"env={reporting.__name__}:Third-v0", f"env.kwargs.fault={fault}", "env.n_envs=4", "env.workers=1"
        )
    assert message in "".join(traceback.format_exception(error.value))


def test_prints_odd_infos_and_global_generators_do_no_harm_and_a_signal_to_every_process_still_saves():
    words = [*QUIET, *ASYNC, AWKWARD, "log.every_steps=16"]
    train(*words, "out=unbroken")
    assert [path.read_text() for path in Path("pids").iterdir()] == ["closed"] * 2
    earlier, process = workers(), forks.Process(*words, "out=stopped", callbacks(part(WaitAt, step=94)))
    process.until(Path("waiting").exists)
    for pid in [*set(workers()) - set(earlier), process.pid]:  # as a terminal's Ctrl-C and Slurm do
        os.kill(pid, signal.SIGINT)
    Path("waiting").unlink()
    assert process.wait() == 130 and "Traceback" not in process.output
    assert "Warning" not in forks.run("resume", "stopped")
    assert_same_run("unbroken", "stopped")
    assert not any(map(is_running, workers()))


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ("raise", ZeroDivisionError, 'raise ZeroDivisionError("the simulator broke")'),
        ("init", FileNotFoundError, 'raise FileNotFoundError("no licence for the simulator")'),
        ("crash", RunError, "At step 10, the process of environment 0 was killed by signal 9"),
    ],
)
def test_a_workers_own_error_is_shown_and_no_process_is_left(fault, kind, message):
    with pytest.raises(kind) as error:
        train(*ASYNC, AWKWARD, f"env.kwargs.fault={fault}")
    assert message in "".join(traceback.format_exception(error.value))
    assert len(workers()) == 2 and not any(map(is_running, workers()))


def test_a_stuck_worker_does_not_outlive_a_killed_run():
    process = forks.Process(*QUIET, *ASYNC, AWKWARD, "env.n_envs=1", "env.kwargs.fault=hang")
    process.until(Path("hanging").exists)
    assert all(map(is_running, workers()))
    process.send(signal.SIGKILL)
    process.wait()
    forks.wait_for(lambda: not any(map(is_running, workers())), seconds=60)


def test_an_environment_that_exists_only_in_the_callers_process(monkeypatch):
    class Local(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float("torch" not in sys.modules), True, False, {}

    monkeypatch.setitem(gymnasium.registry, "Local-v0", gymnasium.envs.registration.EnvSpec("Local-v0", Local))
    folder = train(*ASYNC, "env=Local-v0", "env.n_envs=1", "steps=2", "log.monitor_every=2").folder
    assert (folder / "monitor.csv").read_text().splitlines()[1].startswith("1.0,1.0,")  # and a worker needs no PyTorch


def test_a_module_in_the_current_folder_reaches_the_workers_of_a_parallel_sweep_and_a_later_evaluation():
    Path("my_envs.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv', max_episode_steps=5)\n"
    )
    words = [*QUIET, *ASYNC, "env=my_envs:Mine-v0", "env.n_envs=1", "env.max_episode_steps=null", "steps=2e1"]
    forks.run("-m", *words, "seed=0,1", "jobs=2", "out=sweep")
    folders = [path.parent for path in Path("sweep").glob("*/summary.json")]
    assert [(summary(folder)["status"], summary(folder)["steps"]) for folder in folders] == [("finished", 20)] * 2
    assert "mean_reward     5\n" in forks.run("eval", next(folders[0].glob("checkpoints/*")), "episodes=2")
