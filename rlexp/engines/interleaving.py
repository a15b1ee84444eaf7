"""The runs of several programs in an order that is fixed beforehand. Python steps in only where one needs it."""

from collections.abc import Sequence
from contextlib import ExitStack
from time import perf_counter
from typing import NamedTuple

import numpy as np

from rlexp.engines.program import Handover, Scan, Task


class Turns(NamedTuple):
    scan: Scan
    times: np.ndarray  # when each of its runs comes, on any rising scale


def interleave(turns: Sequence[Turns]) -> np.ndarray:
    """Make every run, and return the seconds that each scan took. Those of the same time go in the order of `turns`."""
    from rlexp.engines.native import repeating

    scans, counts = [scan for scan, _ in turns], [len(times) for _, times in turns]
    order = np.stack([np.repeat(range(len(turns)), counts), np.concatenate([*map(np.arange, counts)])], 1)
    order = order[np.concatenate([times for _, times in turns]).argsort(kind="stable")]
    seconds, done = np.zeros(len(order)), 0
    handovers = [scan.handover for scan in scans if scan.handover is not None]
    # A scan takes all its keys at once from PyTorch's generator, so two would get them in another order.
    native = repeating.CAN_INTERLEAVE and len(handovers) == len(scans) and sum(each.draws for each in handovers) < 2
    while done < len(order):
        if count := _free(handovers, order, done) if native else 0:
            with ExitStack() as stack:
                part = order[done : done + count]
                tasks = [_begun(each, part[part[:, 0] == number, 1], stack) for number, each in enumerate(handovers)]
                seconds[done : done + count] = repeating.interleave(tasks, part)
            done += count
            continue
        for number, run in order[done : done + 1 if native else None].tolist():
            began = perf_counter()
            scans[number](run, 1)
            seconds[done], done = perf_counter() - began, done + 1
    return np.bincount(order[:, 0], seconds, len(turns))


def _free(handovers: Sequence[Handover], order: np.ndarray, done: int) -> int:
    """How many of the next runs need no Python."""
    ends = np.bincount(order[:done, 0], minlength=len(handovers)) + [each.free_runs() for each in handovers]
    waits = order[done:, 1] >= ends[order[done:, 0]]
    return int(waits.argmax()) if waits.any() else len(waits)


def _begun(handover: Handover, runs: np.ndarray, stack: ExitStack) -> Task:
    if not len(runs):
        return 0, 0, 0, 0, 0
    task = handover.begin(int(runs[0]), len(runs))
    stack.callback(handover.end)
    return task
