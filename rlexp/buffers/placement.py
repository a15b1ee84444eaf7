"""Where a replay buffer lives, and whether it fits there."""

import logging
import os
from pathlib import Path

import torch

from rlexp.core.errors import RequestError

log = logging.getLogger(__name__)

_SHARE_OF_GPU = 0.5  # the rest is left to networks, activations and other runs


def place(wanted: str, learner_device: torch.device, size: int) -> torch.device | None:
    """The device for `size` bytes of rows, or None for the host."""
    if wanted == "cuda" and learner_device.type == "cpu":
        raise RequestError("buffer.device=cuda needs training on a GPU. Use buffer.device=auto or device=cuda.")
    if wanted == "cpu" or learner_device.type == "cpu":
        return None
    if _reserve(learner_device, size, 1.0 if wanted == "cuda" else _SHARE_OF_GPU):
        return learner_device
    free = torch.cuda.mem_get_info(learner_device)[0]
    shortage = f"The replay buffer needs {size / 1e9:.1f} GB, and the GPU has {free / 1e9:.1f} GB free"
    if wanted == "cuda":
        raise RequestError(f"{shortage}. Lower buffer.capacity, or use buffer.device=cpu.")
    log.info(f"{shortage}, so it stays on the host.")
    return None


def _reserve(device: torch.device, size: int, share: float) -> bool:
    """Take `size` bytes for this process, if they are at most `share` of what is free.

    Jobs that start together would all see the same free memory. So each takes its part first, and then looks at what
    is left. PyTorch keeps the memory of a deleted tensor, and the buffer's columns are then cut from it.
    """
    torch.cuda.empty_cache()  # what an earlier run in this process has left counts as free
    if size > share * torch.cuda.mem_get_info(device)[0]:
        return False
    try:
        claim = torch.empty(size, dtype=torch.uint8, device=device)
    except torch.OutOfMemoryError:
        return False
    fits = size <= share * (size + torch.cuda.mem_get_info(device)[0])
    del claim
    if not fits:
        torch.cuda.empty_cache()
    return bool(fits)


def require_host_memory(size: int) -> None:
    if size > (total := host_memory()):
        raise RequestError(
            f"The buffer would need {size / 1e9:,.1f} GB, and this machine has {total / 1e9:.1f} GB. "
            "Lower buffer.capacity, or algo.n_steps for a rollout."
        )


def host_memory() -> float:
    try:
        physical = float(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    except (AttributeError, ValueError):
        return float("inf")
    try:
        return min(physical, float(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # not in a container, or one with no limit
        return physical
