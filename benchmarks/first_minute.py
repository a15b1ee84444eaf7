"""The whole of `rlexp algo=sac env=Pendulum`, against Stable-Baselines3's training loop for the Zoo's recipe."""

import tempfile
from statistics import median

from contenders import measure
from machine import command_seconds, describe
from workloads import ZOO_RECIPE


def main() -> None:
    print(describe("torch", "stable-baselines3"))
    turns = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            turns.append([command_seconds("algo=sac", "env=Pendulum", RLEXP_CACHE_DIR=cache) for _ in range(2)])
    faster = max(["sb3", "sb3-threads"], key=lambda contender: measure(contender, "sac", "cpu")["speed"])
    theirs = ZOO_RECIPE.steps / measure(faster, "zoo-recipe", "cpu")["speed"]
    print(f"Stable-Baselines3, {ZOO_RECIPE.steps:,} steps on its better thread count: {theirs:.0f} s")
    for cache, times in zip(("cold", "warm"), zip(*turns, strict=True), strict=True):
        print(f"rlexp with a {cache} cache: {median(times):.1f} s, 1/{theirs / median(times):.0f} of that")


if __name__ == "__main__":
    main()
