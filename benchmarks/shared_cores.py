"""As many runs of default SAC at once as there are cores, with `threads=auto` and with `threads=1`.

    python benchmarks/shared_cores.py

They are separate commands, so none knows of the others. The settings take turns, five times.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from machine import describe
from workloads import WORKLOADS


def seconds_of_training(threads: str) -> float:
    command = [sys.executable, "-m", "rlexp", *WORKLOADS["sac"].overrides(), "device=cpu", f"threads={threads}"]
    with tempfile.TemporaryDirectory() as folder:
        outs = [Path(folder, str(number)) for number in range(os.cpu_count() or 1)]
        runs = [subprocess.Popen([*command, f"out={out}"], cwd=folder) for out in outs]
        if any([run.wait() for run in runs]):  # noqa: C419 (each is waited for)
            sys.exit("A run failed.")
        return mean(json.loads((out / "summary.json").read_text())["seconds"]["train"] for out in outs)


if __name__ == "__main__":
    print(describe("torch", "llvmlite"))
    turns = [[seconds_of_training(threads) for threads in ("auto", "1")] for _ in range(5)]
    auto, single = map(median, zip(*turns, strict=True))
    print(f"threads=auto {auto:.2f} s, threads=1 {single:.2f} s: {auto / single:.2f}×")
    print("Each turn:", ", ".join(f"{a:.1f} and {b:.1f}" for a, b in turns))
