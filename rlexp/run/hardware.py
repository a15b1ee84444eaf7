"""Choosing the device and the number of threads."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from rlexp.core.cores import own_cores, usable_cores
from rlexp.core.errors import RequestError

_WORK_PER_THREAD = 8_000_000  # weights × rows; below this, waking a thread costs more than it saves
_MOST_THREADS = 8


def check_device(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
        raise ValueError("auto, cpu, cuda, or cuda:1 for a particular GPU")
    return value


def finds_gpu(wanted: str) -> bool:
    """Whether `device=wanted` leads to a GPU on this machine."""
    named = re.fullmatch(r"auto|cuda(?::(\d+))?", wanted)
    return named is not None and torch.cuda.is_available() and int(named[1] or 0) < torch.cuda.device_count()


def choose_device(wanted: str, host_only: bool = False) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and (host_only or not torch.cuda.is_available())):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        reason = "PyTorch finds no GPU" if torch.backends.cuda.is_built() else "this PyTorch was built without CUDA"
        raise RequestError(f"device={wanted} needs a GPU, and {reason}. Use device=cpu or device=auto.")
    if host_only:
        raise RequestError("This algorithm runs on a CPU alone. Use device=cpu or device=auto.")
    count, slot = torch.cuda.device_count(), os.environ.get("RLEXP_GPU", "")  # a sweep gives each slot its number
    index = int(wanted.partition(":")[2] or (int(slot) % count if slot.isdigit() else 0))
    if index >= count:
        raise RequestError(f"device={wanted} does not exist: the GPUs are cuda:0 to cuda:{count - 1}.")
    return torch.device("cuda", index)


def choose_threads(wanted: int | str, work: int) -> int:
    """`work` is the number of weights times the rows in one update."""
    if isinstance(wanted, int):
        if wanted > 4 * (cores := usable_cores()):
            raise RequestError(f"threads={wanted} is far more than the {cores} cores here. Use threads=auto.")
        return wanted
    return max(1, min(own_cores(), _MOST_THREADS, work // _WORK_PER_THREAD))


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Set PyTorch up for a repeatable run, starting on one thread, and put it back afterwards."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # initial weights then do not depend on the number of cores
        if device.type == "cuda":
            torch.cuda.init()
            stack.enter_context(torch.cuda.device(device))
            # Not `cudnn.flags`, which also resets the precision that the user chose, or fails on reading it.
            for flag, value in {"benchmark": False, "deterministic": True}.items():
                stack.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
                setattr(torch.backends.cudnn, flag, value)
        yield
