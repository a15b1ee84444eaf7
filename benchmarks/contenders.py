"""One measurement of one contender, in this process.

    python benchmarks/contenders.py CONTENDER WORKLOAD DEVICE

SBX and RLtools run this file in environments of their own, so every import of a contender is local.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from workloads import WORKLOADS, ZOO_RECIPE, Workload

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_STARTED = perf_counter()
Figures = dict[str, float]


def rlexp_run(workload: Workload, device: str) -> Figures:
    import rlexp

    result = rlexp.train(*workload.overrides(), f"device={device}")
    audits = result.get("audits", {"seconds": 0})["seconds"] / result.seconds["train"]  # releases before 0.3 have none
    return {"speed": result.steps / result.seconds["train"], "setup": result.seconds["setup"], "audits": audits}


def _model(library: Any, workload: Workload, device: str) -> Any:
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    keys = workload.keys | ({"buffer_size": workload.capacity} if workload.capacity else {})
    if "net_arch" in keys:
        keys["policy_kwargs"] = {"net_arch": keys.pop("net_arch")}
    if workload.atari:
        import ale_py  # noqa: F401 (registers the games)

        policy, env = "CnnPolicy", VecFrameStack(make_atari_env(workload.env, env_kwargs={"frameskip": 1}), 4)
    else:
        policy, env = "MlpPolicy", make_vec_env(workload.env, workload.n_envs)
    return getattr(library, workload.algo.upper())(policy, env, seed=0, device=device, **keys)


def _timed(model: Any, steps: int) -> Figures:
    began = perf_counter()
    model.learn(steps)
    return {"speed": model.num_timesteps / (perf_counter() - began), "setup": began - _STARTED}


def sb3_run(threads: int, workload: Workload, device: str) -> Figures:
    import stable_baselines3
    import torch

    torch.set_num_threads(threads)
    return _timed(_model(stable_baselines3, workload, device), workload.steps)


def sbx_run(workload: Workload, device: str) -> Figures:
    """A short run comes first, so that JAX's compiling counts as set-up, as rlexp's does."""
    os.environ.update({"JAX_PLATFORMS": "cpu"} if device == "cpu" else {})
    import sbx

    if workload.atari:  # its net_arch counts the encoder's own 512 features
        workload = workload._replace(keys=workload.keys | {"net_arch": [512]})
    model = _model(sbx, workload, device)
    model.learn(workload.steps // 8)
    return _timed(model, workload.steps)


def rltools_run(workload: Workload, device: str) -> Figures:
    """Its SAC has the small workload's batch, network and learning rate by default."""
    import gymnasium
    import numpy as np
    import rltools

    def make_env() -> Any:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(workload.env), np.float32(-1), np.float32(1))
        env.reset(seed=0)
        return env

    state = rltools.SAC(make_env, enable_evaluation=False, STEP_LIMIT=workload.steps, EPISODE_STEP_LIMIT=200).State(0)
    began = perf_counter()
    while not state.step():
        pass
    return {"speed": workload.steps / (perf_counter() - began), "setup": began - _STARTED}


def floor_run(workload: Workload, device: str) -> Figures:
    import floor

    return {"speed": workload.steps / floor.seconds(workload, device)}


CONTENDERS = {
    "rlexp": rlexp_run,
    "sb3": partial(sb3_run, 1),
    "sb3-threads": partial(sb3_run, os.cpu_count() or 1),
    "sbx": sbx_run,
    "rltools": rltools_run,
    "floor": floor_run,
}


def measure(contender: str, workload: str, device: str, python: str = sys.executable, **environment: str) -> Figures:
    """In a new process and an empty folder: steps per second, seconds of set-up, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, str(Path(__file__).absolute()), contender, workload, device]
        done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{contender} failed on {workload}:\n{done.stderr}")
        return dict(json.loads(Path(folder, "figures.json").read_text()))


if __name__ == "__main__":
    figures = CONTENDERS[sys.argv[1]]((WORKLOADS | {"zoo-recipe": ZOO_RECIPE})[sys.argv[2]], sys.argv[3])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    Path("figures.json").write_text(json.dumps(figures | {"memory": peak / 1e6}))
