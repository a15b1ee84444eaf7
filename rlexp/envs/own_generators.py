"""Each environment in a worker has the global generators to itself, so its neighbours never change its draws.

Asking Python or NumPy for a generator's state takes longer than many a step, so their memory is looked at instead.
"""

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


def _memory_at(address: int) -> memoryview:
    return memoryview((ctypes.c_char * _MERSENNE_BYTES).from_address(address)).cast("B")


def _memory_of(generator: random.Random) -> memoryview | None:
    """None unless it is laid out as expected: the place and the words, straight after the object's header."""
    if sys.implementation.name != "cpython" or generator.__sizeof__() < object.__basicsize__ + _MERSENNE_BYTES:
        return None
    memory, (*words, place) = _memory_at(id(generator) + object.__basicsize__), generator.getstate()[1]
    return memory if memory.cast("I").tolist() == [place, *words] else None


_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]
_PYTHON_MEMORY = _memory_of(_PYTHON)


class OwnGenerators:
    """The states of Python's, NumPy's and PyTorch's global generators, as one environment left them."""

    def __init__(self) -> None:
        self._numpy = np.random.MT19937(0)  # every episode seeds it
        self._numpy_memory, self._numpy_bytes = _memory_at(self._numpy.ctypes.state_address), b""
        self._with_a_spare: Any = None  # NumPy makes normal values in pairs, and keeps one outside its bit generator
        self._python: Any = None
        self._torch: Any = None

    def restore(self) -> None:
        np.random.set_bit_generator(self._numpy)  # type: ignore[attr-defined]
        if self._with_a_spare is not None:
            np.random.set_state(self._with_a_spare)
        if self._python is not None and _PYTHON_MEMORY is not None:
            _PYTHON_MEMORY[:], _PYTHON.gauss_next = self._python
        elif self._python is not None:
            random.setstate(self._python)
        if self._torch is not None:
            sys.modules["torch"].set_rng_state(self._torch)

    def save(self) -> None:
        if (now := bytes(self._numpy_memory)) != self._numpy_bytes or self._with_a_spare is not None:
            state: Any = np.random.get_state()  # it takes a list back far faster than its own array
            self._numpy_bytes, self._with_a_spare = now, (state[0], state[1].tolist(), *state[2:]) if state[3] else None
        self._python = random.getstate() if _PYTHON_MEMORY is None else (bytes(_PYTHON_MEMORY), _PYTHON.gauss_next)
        self._torch = (torch := sys.modules.get("torch")) and torch.get_rng_state()
