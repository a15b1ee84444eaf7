"""Each environment in a worker has the global generators to itself, so its neighbours never change its draws."""

import ctypes
import random
import sys
from typing import Any

import numpy as np

_MERSENNE_BYTES = 625 * 4  # its words, and its place among them


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


class OwnGenerators:
    """The states of Python's, NumPy's and PyTorch's global generators, as one environment left them."""

    def __init__(self) -> None:
        self._mersenne: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
        self._address, self._bytes = self._mersenne.ctypes.state_address, b""
        self._numpy: Any = None
        self.save()

    def save(self) -> None:
        """Asking NumPy for its state takes longer than many a step, so its memory is looked at first."""
        torch, now = sys.modules.get("torch"), ctypes.string_at(self._address, _MERSENNE_BYTES)
        self._python, self._torch = random.getstate(), torch and torch.get_rng_state()
        if now != self._bytes or self._numpy[3]:  # a spare normal value is kept elsewhere
            name, words, *rest = np.random.get_state()
            self._bytes, self._numpy = now, (name, words.tolist(), *rest)  # type: ignore[attr-defined]

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)  # which takes a list back far faster than an array
        if self._torch is not None:
            sys.modules["torch"].set_rng_state(self._torch)
