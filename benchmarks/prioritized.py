"""What one prioritised batch costs, at 100,000 rows and at 1,000,000.

A round draws 256 rows, gathers them and writes their new priorities. The two sizes take turns.
"""

import statistics
import time

import numpy as np
import torch
from gymnasium import spaces
from machine import describe

from rlexp.buffers import Layout, PrioritizedReplay
from rlexp.core.env_spaces import Spaces

BATCH, ROUNDS, TURNS = 256, 500, 9


def full_buffer(size: int, rng: np.random.Generator) -> PrioritizedReplay:
    layout = Layout(Spaces(spaces.Box(-1, 1, (8,)), spaces.Discrete(4)), 0.99, torch.device("cpu"), rng)
    buffer = PrioritizedReplay(layout, capacity=size)
    buffer.extend({name: np.ones((size, *column.shape), column.dtype) for name, column in layout.columns.items()})
    buffer.draw(1)
    buffer.reprioritise(np.arange(size), rng.exponential(size=size))
    return buffer


def microseconds(buffer: PrioritizedReplay, rng: np.random.Generator) -> float:
    errors, began = rng.exponential(size=(ROUNDS, BATCH)), time.perf_counter()
    for round_errors in errors:
        buffer.reprioritise(buffer.sample(buffer.draw(BATCH))["index"], round_errors)
    return 1e6 * (time.perf_counter() - began) / ROUNDS


def main() -> None:
    rng = np.random.default_rng(0)
    buffers = [full_buffer(size, rng) for size in (100_000, 1_000_000)]
    turns = [[microseconds(buffer, rng) for buffer in buffers] for _ in range(TURNS)]
    small, large = (statistics.median(times) for times in zip(*turns, strict=True))
    print(describe("numpy"))
    print(f"A prioritised batch: {small:.0f} µs at 100,000 rows, {large:.0f} µs at 1,000,000: {large / small:.2f}×")


if __name__ == "__main__":
    main()
