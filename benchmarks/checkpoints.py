"""What checkpoints cost in memory and time, and whether a long run's memory stays flat. Linux only.

python benchmarks/checkpoints.py
"""

import multiprocessing
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from machine import describe

import rlexp
from rlexp.run.callbacks import Callback
from rlexp.run.timetable import seconds_between_saves

MAIN_JOB = ["algo=sac", "env=Pendulum", "device=cpu", "log.verbose=0"]
ROWS = 1_000_000
MEGABYTE = 1e6


def memory(field: str) -> float:
    """In MB. `VmRSS` is what is resident now, and `VmHWM` the most that ever was.

    `RssAnon` leaves out libraries' pages, which the system may drop during a long run, and so hide its growth.
    """
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / MEGABYTE


class FillBuffer(Callback):
    """Fills the buffer in small pieces, so that the peak before saving is what is resident."""

    peak_before = peak_after = size = 0.0

    def on_training_start(self, run):
        buffer = run.trainer.agent.buffer
        rows = {name: np.ones((1000, *column.shape[1:]), column.dtype) for name, column in buffer.columns.items()}
        for _ in range(ROWS // 1000):
            buffer.add(rows)
        FillBuffer.size = sum(column.nbytes for column in buffer.columns.values()) / MEGABYTE
        FillBuffer.peak_before = memory("VmRSS")

    def on_training_end(self, run):
        FillBuffer.peak_after = memory("VmHWM")


class WatchMemory(Callback):
    readings: list[tuple[int, float]] = []  # noqa: RUF012

    def on_epoch_end(self, run, scores):
        self.readings.append((run.progress.steps, memory("RssAnon")))


def a_full_buffer(folder: str) -> tuple[str, bool]:
    wider = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:6}]"  # as wide as HalfCheetah
    keys = [wider, f"buffer.capacity={ROWS}", "steps=0", "test.episodes=0", f"callbacks=[{__name__}.FillBuffer]"]
    seconds = rlexp.train(*MAIN_JOB, *keys, f"out={folder}/full").seconds["checkpoint"]
    growth, wait = FillBuffer.peak_after - FillBuffer.peak_before, seconds_between_saves(seconds)
    share = seconds / (seconds + wait)
    return (
        f"Saving {ROWS:,} rows ({FillBuffer.size:.0f} MB) raises peak memory by {growth:.1f} MB and takes "
        f"{seconds:.2f} s. By default that happens every {wait:.0f} s: {share:.2%} of the time.",
        growth < 0.1 * FillBuffer.size and share < 0.02,
    )


def the_usual_run_and_a_long_one(folder: str) -> tuple[str, bool]:
    usual = rlexp.train(*MAIN_JOB, "test.episodes=0", f"out={folder}/usual")
    share = usual.seconds["checkpoint"] / usual.seconds["train"]
    steps = usual.steps
    keys = [f"steps={10 * steps}", f"buffer.capacity={steps}", f"checkpoint.every_steps={steps // 2}"]
    keys += [f"eval.every_steps={steps // 2}", "eval.episodes=2", f"log.every_steps={steps // 100}", "test.episodes=0"]
    rlexp.train(*MAIN_JOB, *keys, "logger=tensorboard", f"callbacks=[{__name__}.WatchMemory]", f"out={folder}/long")
    full = [megabytes for at, megabytes in WatchMemory.readings if at >= steps]
    return (
        f"In `rlexp algo=sac env=Pendulum`, checkpoints take {usual.seconds['checkpoint'] * 1000:.0f} ms: "
        f"{share:.2%} of its training time.\n"
        f"Over {10 * steps:,} steps, memory is {full[0]:.1f} MB when the buffer fills, at most {max(full):.1f} MB, "
        f"and {full[-1]:.1f} MB at the end.",
        share < 0.02 and max(full) < 1.02 * full[0],
    )


def main() -> int:
    print(describe("torch", "safetensors"), flush=True)
    missed = False
    # Files go to the current folder's disk, since the temporary folder may be in memory.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
        for measure in (a_full_buffer, the_usual_run_and_a_long_one):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # a peak is for a process
                text, met = fresh.submit(measure, folder).result()
            print(text if met else f"{text}  <- misses its target", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
