"""How fast each `env.vector` collects beside `sync`, and how time and memory grow with the number of environments.

    python benchmarks/collection.py [--repeats 3]

Each measurement is a new process that trains PPO, and the two sides take turns. The speed is steps per second of the
run's `collect` time, which is all of its loop but the updates. It writes no log rows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import torch
from command_line import parser_of
from contenders import Figures, middle, peak_megabytes, speeds
from gymnasium.spaces import Box
from machine import describe

import rlexp
from rlexp.envs import TensorEnv


class Reach(TensorEnv):
    """The manual's example."""

    observation_space, action_space = Box(-2, 2, (2,)), Box(-1, 1, (2,))

    def initial_state(self, n: int) -> dict[str, torch.Tensor]:
        return {"place": torch.rand(n, 2) * 2 - 1}

    def transition(self, state: dict[str, torch.Tensor], action: torch.Tensor) -> tuple:
        place = (state["place"] + 0.1 * action).clamp(-2, 2)
        distance = place.norm(dim=1)
        return {"place": place}, -distance, distance < 0.1

    def observe(self, state: dict[str, torch.Tensor]) -> torch.Tensor:
        return state["place"]


gymnasium.register("Reach-v0", Reach, max_episode_steps=50)

_RACES = [  # the task, its environments, the steps of each, and the way that races `sync`
    ("Reach-v0", 64, 1024, "tensor"),
    ("CartPole-v1", 64, 4096, "tensor"),
    ("Hopper-v5", 32, 2048, "async"),
    ("ALE/Pong-v5", 8, 1536, "native"),
]
_STEPS_OF_EACH = 512
_PPO = ["algo=ppo", "preset=none", "algo.n_steps=32", "algo.n_epochs=1", "algo.batch_size=256"]
_QUIET = ["eval.every_steps=0", "test.episodes=0", "log.every_steps=0", "log.verbose=0", "device=cpu"]


def measure(env: str, n_envs: int, steps_of_each: int, vector: str) -> Figures:
    words = [f"env={env}", f"env.n_envs={n_envs}", f"steps={n_envs * steps_of_each}", f"env.vector={vector}"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, os.path.abspath(__file__), "--one", *words], cwd=folder, check=True)
        return dict(json.loads(Path(folder, "figures.json").read_text()))


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        result = rlexp.train(*_PPO, *_QUIET, *options.one)
        figures = {"speed": result.steps / result.seconds["collect"], "memory": peak_megabytes(), **result.seconds}
        Path("figures.json").write_text(json.dumps(figures))
        return

    print(describe("torch", "gymnasium", "mujoco", "ale-py"))
    print("\n| Task | Environments | `env.vector` | Its speed | That of `sync` | Ratio |", "|---" * 6 + "|", sep="\n")
    for *task, vector in _RACES:
        turns = [[measure(*task, way) for way in (vector, "sync")] for _ in range(options.repeats)]
        way, sync = map(list, zip(*turns, strict=True))
        cells = [task[0], task[1], f"`{vector}`", speeds(way), speeds(sync), f"{middle(way) / middle(sync):.1f}×"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    print("\n| Environments | Collecting, s | Whole loop, s | Set-up, s | Peak MB |", "|---" * 5 + "|", sep="\n")
    for n_envs in (8, 1024, 5120, 10240):
        runs = [measure("Reach-v0", n_envs, _STEPS_OF_EACH, "tensor") for _ in range(options.repeats)]
        seconds = " | ".join(f"{middle(runs, part):.2f}" for part in ("collect", "train", "setup"))
        print(f"| {n_envs:,} | {seconds} | {middle(runs, 'memory'):.0f} |", flush=True)


if __name__ == "__main__":
    main()
