"""`env.vector=async`."""

import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import gymnasium
import pytest

import rlexp
from rlexp.core.errors import RunError
from tests.support import forks
from tests.support.reporting import AWKWARD
from tests.support.running import QUIET, small, train
from tests.support.stopping import LOGGED, WaitAt, assert_same_run, callbacks, part, stop_at, summary

ASYNC = [*small("a2c"), "env.vector=async"]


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
