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
    free = torch.cuda.mem_get_info(learner_device)[0] if learner_device.type == "cuda" else 2 * size
    if size <= (free if wanted == "cuda" else _SHARE_OF_GPU * free):
        return learner_device
    shortage = f"The replay buffer needs {size / 1e9:.1f} GB, and the GPU has {free / 1e9:.1f} GB free"
    if wanted == "cuda":
        raise RequestError(f"{shortage}. Lower buffer.capacity, or use buffer.device=cpu.")
    log.info(f"{shortage}, so it stays on the host.")
    return None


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
