"""Running rlexp from tests, and reading what it wrote."""

import csv
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np

import rlexp
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.run.policy_file import PolicyFile
from tests.support.datasets import random_dataset

ROOT = Path(__file__).parents[2]
ALGOS = sorted(path.stem for path in (ROOT / "conf" / "algo").glob("*.yaml"))
COMMAND = [str(Path(sys.executable).with_name("rlexp"))]
QUIET = ["preset=none", "device=cpu", "test.episodes=0", "eval.every_steps=0", "log.verbose=0"]


@functools.cache
def algo_config(algo):
    return compose(Library(), [f"algo={algo}", "env=CartPole", "preset=none"]).config["algo"]


def needs_continuous_actions(algo):
    return "noise" in algo_config(algo)


def only_clones(algo):
    return "n_batches" in algo_config(algo)


def needs_a_dataset(algo):
    return algo_config(algo).get("pretrain", {}).get("required", False)


def pretrained(env):
    return [f"dataset={random_dataset(env)}", "algo.pretrain.clone_updates=7", "algo.pretrain.offline_updates=9"]


def small(algo):
    """Overrides with which any algorithm, found by its keys, makes every kind of update in 200 steps."""
    keys = algo_config(algo)
    env = "Pendulum" if needs_continuous_actions(algo) else "CartPole" if "net_arch" in keys else "Taxi"
    sizes = {"net_arch": "[16,16]", "batch_size": 16, "learning_starts": 20, "n_steps": 12, "n_epochs": 2}
    sizes |= {"memory_size": 8} if keys["memory"] != "none" else {}
    sizes |= {"n_quantiles": 8, "n_atoms": 11, "n_policy_iterations": 3, "aux_batch_size": 32, "n_aux_epochs": 2}
    sizes |= {"n_cosines": 8, "renorm_warmup_steps": 20}
    sizes |= (
        {"n_critics": min(3, keys["n_critics"]), "gradient_steps": 2, "policy_delay": 3}
        if "n_target_critics" in keys
        else {}
    )
    sizes |= {"net_arch": "[4]"} if "longest_noise_hold" in keys else {}
    sizes |= {"target_update_interval": 30} if "exploration_fraction" in keys else {}
    sizes |= {"goal": "[1,0]", "projection": "[0,1]", "tolerance": 0.1, "attempts": 3} if "goal" in keys else {}
    capacity = ["buffer.capacity=150"] if "learning_starts" in keys else []
    chosen = [f"algo.{key}={value}" for key, value in sizes.items() if key in keys]
    chosen += pretrained(env) if "beta" in keys or needs_a_dataset(algo) else []
    if only_clones(algo):  # its 200 are updates
        chosen += [f"dataset={random_dataset(env)}", "steps=0", "algo.n_epochs=40"]
    return [f"algo={algo}", f"env={env}", "env.n_envs=2", "env.max_episode_steps=25", "steps=200", *capacity, *chosen]


def train(*overrides):
    """In this process, with no preset, evaluation, test or progress lines unless asked for."""
    return rlexp.train(*QUIET, *overrides)


def command(*arguments, **options):
    """The real command, in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def weights(location):
    """Every array of a run's final policy, or of a policy file."""
    networks = PolicyFile.read(location).networks
    return {f"{name}/{layer}": array for name, layers in networks.items() for layer, array in layers.items()}


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def rows(folder):
    """`progress.csv`, with empty cells left out."""
    with open(Path(folder) / "progress.csv", encoding="utf-8", newline="") as file:
        return [{key: float(cell) for key, cell in row.items() if cell} for row in csv.DictReader(file)]
