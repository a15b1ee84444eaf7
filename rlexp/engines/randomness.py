"""PyTorch's random operations as a pure function of a key, so that a graph can hold them.

For each run the host draws one 64-bit key from PyTorch's global generator, which checkpoints hold. Each number is a
hash of that key, the operation's turn and the element's position. So every engine and device draws the same numbers.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.engines.guards.dispatch import Watcher
from rlexp.engines.program import Function, Program, Rows, Scan, Tensors

KEY = "random key"
_SEED_OF_TURNS = 8_361_204_957  # any that a user is unlikely to choose
_MIXING = ((16, 0x85EBCA6B - 2**32), (13, 0xC2B2AE35 - 2**32), (16, 1))  # MurmurHash3's last step, in int32


def blank_key() -> dict[str, np.ndarray]:
    return {KEY: np.zeros(2, np.int32)}


class Keyed:
    """A function whose draws follow `inputs[KEY]`."""

    def __init__(self, function: Function) -> None:
        self.function, self.draws = function, False

    def __call__(self, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        with drawing_from(inputs.pop(KEY)) as mode:
            result = self.function(state, inputs)
        self.draws |= mode.used
        return result


@contextmanager
def drawing_from(key: Tensor) -> Iterator["_Draws"]:
    """In this block, PyTorch's random functions follow `key`, which is two int32."""
    mode = _Draws(key, torch.get_rng_state())
    # The turns come from the global generator, so code that rewinds it to draw the same again, as
    # torch.utils.checkpoint does, gets the same again.
    torch.default_generator.manual_seed(_SEED_OF_TURNS)
    try:
        with mode:
            yield mode
    finally:
        torch.set_rng_state(mode.real_state)


@contextmanager
def own_stream(state: Tensors, name: str) -> Iterator[None]:
    """In this block they follow the int64 `state[name]`, which is replaced with the next of its sequence."""
    state[name] = number = state[name] * 6364136223846793005 + 1442695040888963407  # Knuth's generator
    with drawing_from(torch.stack([number >> 32, number]).int()):
        yield


class KeyedProgram:
    def __init__(self, program: Program) -> None:
        self._program, self._key = program, torch.from_numpy(program.inputs[KEY])
        self.inputs = {name: array for name, array in program.inputs.items() if name != KEY}

    def run(self) -> Mapping[str, np.ndarray]:
        self._key.random_()
        return self._program.run()

    def scan(self, length: int, rows: Rows, into: Rows) -> Scan:
        keys = torch.zeros((length, 2), dtype=torch.int32)
        inner = self._program.scan(length, {**rows, KEY: keys.numpy()}, into)

        def draw(start: int, count: int) -> None:
            keys[start : start + count].random_()

        def runs(start: int, count: int) -> None:
            draw(start, count)
            inner(start, count)

        scan = Scan(runs)
        scan.handover = inner.handover and inner.handover.after(draw)._replace(draws=True)
        return scan


class _Draws(Watcher):
    def __init__(self, key: Tensor, real_state: Tensor) -> None:
        super().__init__()
        self._key, self.real_state, self.used = key, real_state, False

    def handle(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags or torch.initial_seed() != _SEED_OF_TURNS:
            return func(*args, **kwargs)
        given = {a.name: a.default_value for a in func._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | kwargs
        if (draw := _DRAWS.get(name.removesuffix("_"))) is None or given.get("generator") or "out" in given:
            return self._really(func, args, kwargs)
        if name.endswith("_"):
            return args[0].copy_(draw(self, args[0], given))
        like = _result_of(func, name, given)
        if like.device.type not in ("cpu", self._key.device.type) or like.is_complex():
            return self._really(func, args, kwargs)
        result = draw(self, like, given)
        return result if isinstance(result, tuple) else like.copy_(result)

    def _really(self, func: Any, args: Any, kwargs: Any) -> Any:
        turns = torch.get_rng_state()
        torch.set_rng_state(self.real_state)
        try:
            return func(*args, **kwargs)
        finally:
            self.real_state = torch.get_rng_state()
            torch.set_rng_state(turns)

    def _bits(self, shape: torch.Size, count: int) -> Tensor:
        """Whole numbers below 2 ** count."""
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            turn = torch.empty(2, dtype=torch.int32, device="cpu").random_().tolist()
        self.used, x = True, torch.arange(shape.numel(), dtype=torch.int32, device=self._key.device).view(shape)
        for half in range(2):
            x = x + (self._key[half] ^ turn[half])
            for shift, factor in _MIXING:
                x = (x ^ ((x >> shift) & (2 ** (32 - shift) - 1))) * factor
        return x & (2**count - 1)

    def uniform(self, like: Tensor) -> Tensor:
        """In [0, 1), with as many bits as the type holds."""
        if like.dtype == torch.float64:
            return (self._bits(like.shape, 31).double() * 2**22 + self._bits(like.shape, 22)) * 2.0**-53
        count = 1 - round(math.log2(torch.finfo(like.dtype if like.is_floating_point() else torch.float32).eps))
        return self._bits(like.shape, count).float() * 2.0**-count

    def exponential(self, like: Tensor) -> Tensor:
        """Never 0, which would be divided by."""
        return (-(1 - self.uniform(like)).log()).clamp(min=2.0**-26)

    def normal(self, like: Tensor) -> Tensor:
        return (2 * self.exponential(like)).sqrt() * (2 * math.pi * self.uniform(like)).cos()  # Box and Muller's

    def below(self, like: Tensor, low: int, high: int) -> Tensor:
        wide = (self._bits(like.shape, 31).long() << 31) + self._bits(like.shape, 31)
        return low + wide % (high - low)


def _result_of(func: Any, name: str, given: dict[str, Any]) -> Tensor:
    """An empty tensor such as the operation would return."""
    # A schema gives a default type as a number.
    options: dict[str, Any] = {
        key: x for key in ("dtype", "device") if isinstance(x := given.get(key), torch.dtype | torch.device)
    }
    if name in ("randint", "randperm"):
        options.setdefault("dtype", torch.int64)
    if "size" in given or name == "randperm":
        return torch.empty(given["size" if "size" in given else "n"], **options)
    tensors = [value for value in given.values() if isinstance(value, Tensor)]
    if name == "multinomial":
        return tensors[0].new_empty((*tensors[0].shape[:-1], given["num_samples"]), dtype=torch.int64)
    return torch.empty_like(torch.broadcast_tensors(*tensors)[0] if name == "normal" else tensors[0], **options)


def _bernoulli(draws: _Draws, like: Tensor, given: dict[str, Any]) -> Tensor:
    chance = given.get("p", given["self"])
    return draws.uniform(like) < chance


def _dropout(draws: _Draws, like: Tensor, given: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """A GPU's. On a CPU, dropout is made of `bernoulli_`, with the same result."""
    chance = 1.0 if given["train"] is False else 1 - given["p"]
    kept = draws.uniform(like) < chance
    return given["input"] * (kept.to(like.dtype) / (chance or 1)), kept


def _multinomial(draws: _Draws, like: Tensor, given: dict[str, Any]) -> Tensor:
    """A race of exponential clocks, each as fast as its weight."""
    weights, count = given["self"], given["num_samples"]
    valid = ((weights >= 0) & weights.isfinite()).all() & (weights.sum(-1) > 0).all()
    torch._assert_async(valid, "probabilities are negative, infinite, NaN or all zero")
    if given["replacement"] or count == 1:
        weights = weights.unsqueeze(-2).expand(*like.shape, weights.shape[-1])
        return (weights / draws.exponential(weights)).argmax(-1)
    return (weights / draws.exponential(weights)).topk(count).indices


def _whole(draws: _Draws, like: Tensor, given: dict[str, Any]) -> Tensor:
    return draws.below(like, given.get("low", 0), given["high"])


_DRAWS: dict[str, Callable[[_Draws, Tensor, dict[str, Any]], Any]] = {
    **dict.fromkeys(("rand", "rand_like"), lambda draws, like, given: draws.uniform(like)),
    **dict.fromkeys(("randn", "randn_like"), lambda draws, like, given: draws.normal(like)),
    **dict.fromkeys(("randint", "randint_like"), _whole),
    "uniform": lambda draws, like, given: given["from"] + (given["to"] - given["from"]) * draws.uniform(like),
    "normal": lambda draws, like, given: given["mean"] + given["std"] * draws.normal(like),
    "log_normal": lambda draws, like, given: (given["mean"] + given["std"] * draws.normal(like)).exp(),
    "exponential": lambda draws, like, given: draws.exponential(like) / given["lambd"],
    "randperm": lambda draws, like, given: draws.below(like, 0, 2**62).argsort(stable=True),
    "bernoulli": _bernoulli,
    "native_dropout": _dropout,
    "multinomial": _multinomial,
}
"""Given the mode, an empty tensor like the result, and the operation's arguments by name."""
