"""What Atari replay takes in memory, measured on real games and scaled to a million steps. Linux only.

python benchmarks/atari_memory.py [GAME [STEPS]]
"""

import sys
import tempfile
from pathlib import Path

from checkpoints import MEGABYTE, memory
from machine import describe

import rlexp
from rlexp.run.callbacks import Callback

MOST_GIGABYTES = 8.0


class Growth(Callback):
    """The buffer's pages become resident only as they are written."""

    at_start = megabytes = 0.0

    def on_training_start(self, run):
        Growth.at_start = memory("RssAnon")

    def on_training_end(self, run):
        Growth.megabytes = memory("RssAnon") - Growth.at_start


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
    gigabytes = Growth.megabytes * 1000 / result.steps
    print(f"{game}: {result.steps:,} random steps in {result.episodes:,} games")
    print(f"  the process grew by {Growth.megabytes:,.0f} MB, and the checkpoint has {saved:,.0f} MB with the networks")
    print(f"  a million steps: {gigabytes:.2f} GB (at most {MOST_GIGABYTES:g}; whole stacks would take 56)")
    return int(gigabytes > MOST_GIGABYTES)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
