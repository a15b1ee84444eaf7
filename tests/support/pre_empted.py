"""A job's work that handles signals as a run does, and sends itself Slurm's at a chosen moment. It loads no PyTorch."""

import json
import os
import signal

from rlexp.core.errors import Interrupted
from rlexp.run.signals import StopSignals

# What comes at each attempt: before the run has its handlers, and while it has.
MOMENTS = {
    "starting": [([signal.SIGTERM, signal.SIGUSR2], [])],
    "saving": [([], [signal.SIGTERM, signal.SIGUSR2])],
    "saving_after_the_warning": [([], [signal.SIGUSR2, signal.SIGTERM])],
    "going_on": [([], [signal.SIGTERM]), ([signal.SIGUSR2], [])],
}


def work(folder, moment):
    with (folder / "attempts").open("a+") as attempts:
        print(os.getpid(), file=attempts)
        attempts.seek(0)
        before, during = [*MOMENTS[moment], ([], [])][len(attempts.readlines()) - 1]
    for number in before:
        signal.raise_signal(number)
    with StopSignals() as signals:
        for number in during:
            signal.raise_signal(number)
        summary = {"format": 1, "status": "interrupted" if during else "finished", "steps": 0}
        (folder / "summary.json").write_text(json.dumps(summary | {"threads": os.getenv("OMP_NUM_THREADS")}))
        if signals.received:
            raise Interrupted(signals.received)
