"""One measurement of one contender, in this process.

    python benchmarks/contenders.py CONTENDER WORKLOAD DEVICE

SBX, rejax and RLtools run this file in environments of their own, so every import of a contender is local.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from workloads import EVERY_WORKLOAD, Workload

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_STARTED = perf_counter()
Figures = dict[str, float]


def rlexp_run(workload: Workload, device: str, more: tuple[str, ...] = ()) -> Figures:
    import rlexp

    result = rlexp.train(*workload.overrides(), f"device={device}", *more)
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


def contrib_run(threads: int, workload: Workload, device: str) -> Figures:
    """MaskablePPO asks a method for the mask. Taxi's is read from a table, as cheaply as its info gives it to rlexp."""
    import numpy as np
    import sb3_contrib
    import torch
    from sb3_contrib.common.wrappers import ActionMasker
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def with_masks(env: Any) -> Any:
        taxi = env.unwrapped
        table = np.array([taxi.action_mask(state) for state in range(taxi.observation_space.n)], bool)
        return ActionMasker(env, lambda _: table[taxi.s])

    torch.set_num_threads(threads)
    env = make_vec_env(workload.env, workload.n_envs, wrapper_class=with_masks if workload.masks else None)
    env = VecNormalize(env) if workload.normalize else env
    keys, names = dict(workload.keys), {"net_arch": "net_arch", "memory_size": "lstm_hidden_size"}
    keys["policy_kwargs"] = {theirs: keys.pop(ours) for ours, theirs in names.items() if ours in keys}
    kind = {"ppo": "MaskablePPO", "recurrent_ppo": "RecurrentPPO", "tqc": "TQC", "crossq": "CrossQ"}[workload.algo]
    policy = "MlpLstmPolicy" if kind == "RecurrentPPO" else "MlpPolicy"
    return _timed(getattr(sb3_contrib, kind)(policy, env, seed=0, device=device, **keys), workload.steps)


def sbx_run(workload: Workload, device: str) -> Figures:
    """A short run comes first, so that JAX's compiling counts as set-up, as rlexp's does."""
    os.environ.update({"JAX_PLATFORMS": "cpu"} if device == "cpu" else {})
    import sbx

    if workload.atari:  # its net_arch counts the encoder's own 512 features
        workload = workload._replace(keys=workload.keys | {"net_arch": [512]})
    model = _model(sbx, workload, device)
    model.learn(workload.steps // 8)
    return _timed(model, workload.steps)


def rejax_run(cores: int | None, workload: Workload, device: str) -> Figures:
    """The whole run is one compiled function, and compiling it counts as set-up."""
    os.environ.update({"JAX_PLATFORMS": "cpu"} if device == "cpu" else {})
    if cores and hasattr(os, "sched_setaffinity"):  # XLA sizes its thread pool by the cores that it may use
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import jax
    import rejax

    algo = getattr(rejax, workload.algo.upper()).create(**_rejax_keys(workload)).replace(eval_callback=lambda *_: ())
    key = jax.random.PRNGKey(0)
    train = jax.jit(algo.train).lower(key).compile()
    began = perf_counter()
    steps = int(jax.block_until_ready(train(key))[0].global_step)
    return {"speed": steps / (perf_counter() - began), "setup": began - _STARTED}


def _rejax_keys(workload: Workload) -> dict[str, Any]:
    """The workload's keys in rejax's words, and rlexp's defaults where rejax has others."""
    keys, steps = workload.keys, workload.steps
    shared = {"env": workload.env, "num_envs": workload.n_envs, "total_timesteps": steps, "eval_freq": steps}
    shared |= {"skip_initial_evaluation": True, "learning_rate": keys["learning_rate"], "gamma": 0.99}
    shared |= {"agent_kwargs": {"activation": "tanh" if workload.algo == "ppo" else "relu"}}
    if workload.algo == "ppo":
        minibatches = workload.n_envs * keys["n_steps"] // keys["batch_size"]
        shared |= {"num_steps": keys["n_steps"], "num_epochs": keys["n_epochs"], "num_minibatches": minibatches}
        return shared | {"ent_coef": keys["ent_coef"], "clip_eps": 0.2, "gae_lambda": 0.95, "max_grad_norm": 0.5}
    shared |= {"buffer_size": workload.capacity, "batch_size": keys["batch_size"]}
    shared |= {"fill_buffer": keys.get("learning_starts", 100), "num_epochs": keys.get("gradient_steps", 1)}
    if workload.algo == "sac":
        return shared | {"hidden_layer_sizes": keys["net_arch"], "polyak": 0.995}
    shared |= {"ddqn": False, "polyak": 0.0, "target_update_freq": keys["target_update_interval"], "max_grad_norm": 10}
    return shared | {"eps_start": 1.0, "eps_end": 0.05, "exploration_fraction": 0.1}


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
    "rlexp-sync": partial(rlexp_run, more=("env.vector=sync",)),
    "rlexp-1": partial(rlexp_run, more=("threads=1",)),
    "rejax": partial(rejax_run, None),
    "rejax-1": partial(rejax_run, 1),
    "sb3": partial(sb3_run, 1),
    "sb3-threads": partial(sb3_run, os.cpu_count() or 1),
    "contrib": partial(contrib_run, 1),
    "contrib-threads": partial(contrib_run, os.cpu_count() or 1),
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


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def middle(runs: list[Figures], figure: str = "speed") -> float:
    return median(run[figure] for run in runs)


def speeds(runs: list[Figures]) -> str:
    each = [run["speed"] for run in runs]
    if len(each) < 2:
        return "".join(f"{speed:,.0f}" for speed in each)
    return f"{median(each):,.0f} ({min(each):,.0f} to {max(each):,.0f})"


if __name__ == "__main__":
    figures = CONTENDERS[sys.argv[1]](EVERY_WORKLOAD[sys.argv[2]], sys.argv[3])
    Path("figures.json").write_text(json.dumps(figures | {"memory": peak_megabytes()}))
