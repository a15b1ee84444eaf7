"""Steps per second of rlexp and Stable-Baselines3, on the same settings.

    python benchmarks/speed.py [WORKLOAD ...|all] [--repeats 3] [--device cpu]

Each measurement is a new process, and the contenders take turns. Stable-Baselines3 is called directly, with
one thread and with all of them, and its better median counts. Both are timed over the training loop alone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

from machine import describe

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Workload(NamedTuple):
    algo: str
    env: str
    steps: int
    keys: dict[str, Any]  # the same names in both tools
    n_envs: int = 1


_PPO = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8, "gamma": 0.98, "learning_rate": 0.001}
_DQN = {"learning_rate": 0.0023, "batch_size": 64, "learning_starts": 1000, "target_update_interval": 10}
_DQN |= {"train_freq": 256, "gradient_steps": 128, "net_arch": [256, 256]}
WORKLOADS = {
    "sac-small": Workload(
        "sac", "Pendulum-v1", 5000, {"learning_rate": 0.001, "batch_size": 100, "net_arch": [64, 64]}
    ),
    "sac": Workload("sac", "Pendulum-v1", 2000, {"learning_rate": 0.001}),
    "ppo": Workload("ppo", "CartPole-v1", 51200, _PPO, n_envs=8),
    "a2c": Workload("a2c", "CartPole-v1", 100000, {}, n_envs=8),
    "dqn": Workload("dqn", "CartPole-v1", 20000, _DQN),
}


def time_rlexp(workload: Workload, device: str) -> float:
    import rlexp

    words = [f"algo={workload.algo}", f"env={workload.env}", f"steps={workload.steps}", f"env.n_envs={workload.n_envs}"]
    words += [f"algo.{key}={value}" for key, value in workload.keys.items()]
    result = rlexp.train(
        *words, "preset=none", "eval.every_steps=0", "test.episodes=0", "log.verbose=0", f"device={device}"
    )
    return result.steps / result.seconds["train"]


def time_sb3(workload: Workload, device: str, threads: int) -> float:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    keys = dict(workload.keys)
    if "net_arch" in keys:
        keys["policy_kwargs"] = {"net_arch": keys.pop("net_arch")}
    algorithm = getattr(stable_baselines3, workload.algo.upper())
    model = algorithm("MlpPolicy", make_vec_env(workload.env, workload.n_envs), seed=0, device=device, **keys)
    began = time.perf_counter()
    model.learn(workload.steps)
    return model.num_timesteps / (time.perf_counter() - began)


def in_new_process(name: str, device: str, sb3_threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, os.path.abspath(__file__), name, "--device", device, "--measure", str(sb3_threads)]
        return float(json.loads(subprocess.check_output(command, cwd=folder)))


def compare(name: str, device: str, repeats: int) -> str:
    speeds: dict[int, list[float]] = {threads: [] for threads in (0, 1, os.cpu_count() or 1)}  # 0 stands for rlexp
    for _ in range(repeats):
        for threads, measured in speeds.items():
            measured.append(in_new_process(name, device, threads))
    ours = speeds.pop(0)
    threads, theirs = max(speeds.items(), key=lambda item: statistics.median(item[1]))
    cells = [f"{statistics.median(each):,.0f} ({min(each):,.0f} to {max(each):,.0f})" for each in (ours, theirs)]
    return (
        f"| {name} | {cells[0]} | {cells[1]} | {threads} | {statistics.median(ours) / statistics.median(theirs):.1f}× |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default="sac-small", choices=[*WORKLOADS, "all"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = [options.workloads] if isinstance(options.workloads, str) else options.workloads
    if options.measure is not None:
        workload, threads = WORKLOADS[names[0]], options.measure
        print(time_sb3(workload, options.device, threads) if threads else time_rlexp(workload, options.device))
        return
    print(describe("torch", "onnxruntime", "stable-baselines3"))
    print(f"Steps per second on device={options.device}: the median of {options.repeats}, and the range.\n")
    print("| Workload | rlexp | Stable-Baselines3 | Its threads | Ratio |\n|---|---|---|---|---|")
    for name in WORKLOADS if "all" in names else names:
        print(compare(name, options.device, options.repeats), flush=True)


if __name__ == "__main__":
    main()
