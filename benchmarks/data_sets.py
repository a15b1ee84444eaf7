"""Time and memory to load a data set of 100,000 rows and of 1,000,000, as .npz and as Minari's. Linux only."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np
from checkpoints import MEGABYTE, memory
from gymnasium import spaces
from machine import describe

from rlexp.core.env_spaces import Spaces
from rlexp.datasets.minari_files import Recording, require_minari, write_minari
from rlexp.datasets.reading import read_dataset

SPACES = Spaces(spaces.Box(-1, 1, (17,)), spaces.Box(-1, 1, (6,)))  # as large as HalfCheetah's
EPISODE = 1000


def write(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    obs, actions = rng.random((rows + 1, 17), np.float32), rng.random((rows, 6), np.float32)
    rewards, ends = rng.random(rows), np.arange(rows) % EPISODE == EPISODE - 1
    if path.suffix == ".npz":
        np.savez(path, observations=obs[:-1], actions=actions, rewards=rewards, terminals=ends)
        return
    pieces = (
        (obs[i : i + EPISODE + 1], actions[i : i + EPISODE], rewards[i : i + EPISODE]) for i in range(0, rows, EPISODE)
    )
    path.mkdir()
    write_minari(path, path.name, SPACES, None, "noise", (Recording(0, *map(list, piece), True) for piece in pieces))


def load(path: Path) -> str:
    require_minari()
    before, began = memory("VmRSS"), perf_counter()
    rows = read_dataset(str(path), SPACES)
    seconds, size = perf_counter() - began, sum(column.nbytes for column in rows.values()) / MEGABYTE
    return f"{rows.size:,} rows of {size:.0f} MB in {seconds:.2f} s, with a peak of {memory('VmHWM') - before:.0f} MB"


def main() -> None:
    print(describe("numpy", "minari"))
    new_processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, new_processes:
        for kind, suffix in (("npz", ".npz"), ("Minari", "")):
            for rows in (100_000, 1_000_000):
                write(path := Path(folder, f"rows{rows}{suffix}"), rows)
                print(f"{kind}: {new_processes.submit(load, path).result()}", flush=True)


if __name__ == "__main__":
    main()
