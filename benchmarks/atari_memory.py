"""What Atari replay takes in memory, measured on real games and scaled to a million steps. Linux only.

python benchmarks/atari_memory.py [GAME [STEPS]]
"""

import sys
import tempfile
from pathlib import Path
from typing import ClassVar

import numpy as np
from checkpoints import MEGABYTE, memory
from machine import describe

import rlexp
from rlexp.run.callbacks import Callback

MOST_GIGABYTES, WINDOW = 8.0, 5000


class Growth(Callback):
    """The buffer's pages become resident only as they are written."""

    megabytes: ClassVar[list[float]] = []

    def on_step(self, run, step):
        if run.progress.steps % WINDOW == 0:
            self.megabytes.append(memory("VmRSS"))


def main(game: str = "Breakout", steps: str = "100000") -> int:
    """Breakout is the default because random play there has short games, each of which costs an extra frame."""
    print(describe("rlexp", "numpy", "ale-py"))
    with tempfile.TemporaryDirectory() as folder:
        result = rlexp.train(
            *("algo=dqn", f"env={game}", "preset=none", "device=cpu", f"steps={steps}", f"out={folder}"),
            *(f"algo.learning_starts={steps}", "eval.every_steps=0", "test.episodes=0", "log.verbose=0"),
            *("checkpoint.every_seconds=0", f"callbacks=[{__name__}.Growth]"),
        )
        saved = next(Path(folder).glob("checkpoints/*")).stat().st_size / MEGABYTE
    # The median, because what set-up left behind is freed at some point, which would hide some of the growth.
    gigabytes = float(np.median(np.diff(Growth.megabytes))) * 1000 / WINDOW
    print(f"{game}: {result.steps:,} random steps in {result.episodes:,} games")
    print(f"  resident MB every {WINDOW:,} steps: {', '.join(f'{size:.0f}' for size in Growth.megabytes)}")
    print(f"  the checkpoint has {saved:,.0f} MB with the networks")
    print(f"  a million steps: {gigabytes:.2f} GB (at most {MOST_GIGABYTES:g}; whole stacks would take 56)")
    return int(gigabytes > MOST_GIGABYTES)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
