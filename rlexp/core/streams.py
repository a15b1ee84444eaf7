"""Named random streams.

Each consumer derives its own stream from the run's seed and its name, so adding or removing one consumer
never changes what another draws. Streams live on the host, whatever the device.
"""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from rlexp.core.device_queue import DEVICE_QUEUE


def derive_seed(seed: int, *name: str | int) -> int:
    """A 63-bit seed that depends on `seed` and every part of `name`."""
    digest = hashlib.sha256("/".join(map(str, (seed, *name))).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1


def stream(seed: int, *name: str | int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive_seed(seed, *name)))


@dataclass(frozen=True)
class Noise:
    """Randomness that a tensor function needs. It is drawn outside and passed in as a float32 tensor."""

    shape: tuple[int, ...]
    kind: Literal["normal", "uniform", "gumbel"] = "normal"

    def zeros(self) -> np.ndarray:
        return np.zeros(self.shape, np.float32)

    def tensor(self, device: torch.device) -> torch.Tensor:
        """Drawn by PyTorch, for use inside a captured function."""
        if self.kind == "gumbel":
            return -torch.empty(self.shape, device=device).exponential_().log()
        return (torch.randn if self.kind == "normal" else torch.rand)(self.shape, device=device)

    def draw(self, rng: np.random.Generator, out: np.ndarray) -> None:
        if self.kind == "normal":
            rng.standard_normal(dtype=np.float32, out=out)
        elif self.kind == "uniform":
            rng.random(dtype=np.float32, out=out)
        else:
            out[...] = rng.gumbel(size=out.shape)


class GlobalGenerators:
    """The process-wide generators of Python, NumPy and PyTorch.

    Only weight initialisation and users' code (an environment, a dropout layer) draw from them.
    """

    def state_dict(self) -> dict[str, Any]:
        DEVICE_QUEUE.flush()  # a run that waits may draw from the GPU's generator
        version, words, spare = random.getstate()
        state = {
            "python": [version, np.array(words, np.uint32), spare],
            "numpy": np.random.get_state(legacy=False),
            "torch": torch.get_rng_state().numpy(),
        }
        if torch.cuda.is_initialized():
            state["cuda"] = torch.cuda.get_rng_state().numpy()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        DEVICE_QUEUE.flush()
        version, words, spare = state["python"]
        random.setstate((version, tuple(words.tolist()), spare))
        np.random.set_state(state["numpy"])
        torch.set_rng_state(torch.from_numpy(state["torch"].copy()))
        if "cuda" in state and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(torch.from_numpy(state["cuda"].copy()))

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed them all for the block, and hand them back as they were."""
        before = self.state_dict()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            self.load_state_dict(before)


GLOBAL_GENERATORS = GlobalGenerators()
