"""Running the same state and inputs through a graph and through plain PyTorch, and comparing what they make of them.

Rounding differs between the two, and a kink makes much of it: a ReLU at 0, a tie, or Adam with a gradient near 0. So a
difference counts only if it stays when the numbers are nudged off that spot, and is well beyond what the nudge
itself does to PyTorch's result. Where a function such as tanh has levelled off, no nudge reaches its last bit, so the
difference must also be well beyond what that bit does. A fault in a graph passes every test, unlike rounding.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.core.arrays import to_host, write
from rlexp.core.errors import some
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines.guards.dispatch import Watcher
from rlexp.engines.guards.host_reads import without_needless_reads
from rlexp.engines.guards.user_code import muted
from rlexp.engines.program import Program, Tensors

Sections = Mapping[str, Mapping[str, int]]
"""For an entry of the state that is several things in a row, such as layers or metrics: their names and lengths."""
Arrays = dict[str, np.ndarray]

TOLERANCE = 1e-3  # of the size of a change
_OUTPUT = "the output "
_NUDGE = 1e-5  # about a hundred roundings
_NUDGED_TRIALS = 3
_ROUNDED_TRIALS = 12  # each has under an even chance of turning the same near-zero gradient round as the graph did
_BEYOND_THE_NUDGE = 4
_LEVELLING_OFF = {"tanh", "sigmoid", "erf", "erfc", "exp", "expm1", "sin", "cos", "atan", "cosh", "_softmax"}


class Audit:
    def __init__(
        self,
        graph: Program,
        eager: Program,
        state: Tensors,
        changes: Sequence[str],
        also_written: Sequence[Tensor],
        sections: Sections,
    ) -> None:
        """Both programs have the same `inputs`, and work on `state`, of which they change the entries `changes`."""
        self._graph, self._eager, self._state, self._sections = graph, eager, state, sections
        self._written = {name: state[name] for name in changes}
        self._written |= {f"the buffer's array {i}": tensor for i, tensor in enumerate(also_written)}

    def run(self, first: Callable[[Program], Mapping[str, np.ndarray]]) -> tuple[Mapping[str, np.ndarray], str | None]:
        """The graph's outputs, and what it got wrong. If anything, the state is as it was before.

        `first` makes the run of plain PyTorch.
        """
        before = _copies(self._written)
        expected, actual = self._trial(before, first)
        outputs = {name.removeprefix(_OUTPUT): array for name, array in actual.items() if name not in before}
        if not (suspects := self._excess(before, expected, actual)):
            return outputs, None
        _restore(self._written, before)
        fault = self._confirmed(suspects, expected)
        if fault is None:
            _restore(self._written, actual)
        return outputs, fault

    def _trial(self, before: Arrays, first: Callable[[Program], Mapping[str, np.ndarray]]) -> tuple[Arrays, Arrays]:
        with _on_one_thread_and_without_drawing():
            expected = self._outcome(first(self._eager))
        _restore(self._written, before)
        return expected, self._outcome(self._graph.run())

    def _outcome(self, outputs: Mapping[str, np.ndarray]) -> Arrays:
        return _copies(self._written) | {_OUTPUT + name: array.copy() for name, array in outputs.items()}

    def _confirmed(self, suspects: dict[str, float], expected: Arrays) -> str | None:
        everything, inputs = self._state | self._written, self._graph.inputs
        saved, given = _copies(everything), {name: array.copy() for name, array in inputs.items()}

        def go_back(change: Callable[[np.ndarray], np.ndarray] = lambda array: array) -> Arrays:
            _restore(everything, start := {name: change(array) for name, array in saved.items()})
            for name, array in given.items():
                inputs[name][...] = change(array)
            return start

        rng, wander = np.random.default_rng(0), dict.fromkeys(suspects, 0.0)

        def beyond_wandering(start: Arrays, outcome: Arrays) -> dict[str, float]:
            moved = self._distances(_changes(saved, expected), _changes(start, outcome))
            wander.update({name: max(wander[name], moved[name]) if moved[name] < np.inf else 0.0 for name in suspects})
            return {name: size for name, size in suspects.items() if size > _BEYOND_THE_NUDGE * wander[name]}

        with _on_one_thread_and_without_drawing():
            for _ in range(_NUDGED_TRIALS):
                start = go_back(lambda array: _nudged(array, rng))
                nudged, actual = self._trial(start, _unchecked)
                excess = self._excess(start, nudged, actual)
                suspects = {name: min(size, excess[name]) for name, size in suspects.items() if name in excess}
                if not (suspects := beyond_wandering(start, nudged)):
                    break
            for _ in range(_ROUNDED_TRIALS):
                if not suspects:
                    break
                start = go_back()
                with _RoundingOtherwise(rng):
                    outputs = _unchecked(self._eager)
                suspects = beyond_wandering(start, self._outcome(outputs))
        go_back()
        return some(suspects, 3) or None

    def _excess(self, before: Arrays, expected: Arrays, actual: Arrays) -> dict[str, float]:
        """The distance, for each section where it is more than rounding explains."""
        excess: dict[str, float] = {}
        for entry, after in expected.items():
            change, after, found = _change(before, entry, after), after.ravel(), actual[entry].ravel()
            grain = 4 * float(np.finfo(after.dtype).eps) if after.dtype.kind == "f" else None
            for name, part in self._split(entry):
                distance = _distance(after[part], found[part])
                if distance > (allowed := TOLERANCE * _size(change[part]) if grain else 0.0) and grain:
                    # The last term is for a section of zeros, which has its neighbours' rounding.
                    allowed += grain * _size(after[part]) + 1e-3 * TOLERANCE * _size(change)
                excess |= {name: distance} if distance > allowed else {}
        return excess

    def _distances(self, these: Arrays, those: Arrays) -> dict[str, float]:
        distances = {}
        for entry, values in these.items():
            a, b = values.ravel(), those[entry].ravel()
            for name, part in self._split(entry):
                distances[name] = _distance(a[part], b[part])
        return distances

    def _split(self, entry: str) -> Iterator[tuple[str, slice]]:
        start = 0
        for name, length in self._sections.get(entry, {}).items():
            yield name, slice(start, start := start + length)
        if not start:
            yield entry, slice(None)


class _RoundingOtherwise(Watcher):
    """Moves each value of a function that levels off up or down, by as much as two libraries may differ."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        self._rng = rng

    def handle(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if name.removesuffix("_") in _LEVELLING_OFF and result.is_floating_point():
            signs = torch.empty_like(result).copy_(torch.as_tensor(self._rng.choice([-1.0, 1.0], result.shape)))
            result.mul_(1 + signs * torch.finfo(result.dtype).eps)
        return result


def _unchecked(eager: Program) -> Mapping[str, np.ndarray]:
    with muted(), without_needless_reads():  # nudged probabilities no longer add up to 1
        return eager.run()


@contextmanager
def _on_one_thread_and_without_drawing() -> Iterator[None]:
    """PyTorch's threads would go on spinning, on the cores that the graph needs."""
    threads, generators = torch.get_num_threads(), GLOBAL_GENERATORS.state_dict()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        GLOBAL_GENERATORS.load_state_dict(generators)


def _copies(tensors: Tensors) -> Arrays:
    return {name: to_host(tensor).copy() for name, tensor in tensors.items()}


def _restore(tensors: Tensors, arrays: Arrays) -> None:
    for name, tensor in tensors.items():
        write(tensor, ..., arrays[name])


def _nudged(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers stay, since they may be flags, counts or indices."""
    if array.dtype.kind != "f":
        return array
    factors = 1 + _NUDGE * rng.standard_normal(array.shape, np.float32)
    return np.where(array == array.round(), array, array * factors).astype(array.dtype)


def _change(before: Arrays, entry: str, after: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.ravel(after - before[entry] if entry in before and after.dtype.kind == "f" else after)


def _changes(before: Arrays, after: Arrays) -> Arrays:
    return {entry: _change(before, entry, values) for entry, values in after.items()}


def _size(values: np.ndarray) -> float:
    """The root mean square of those that are finite."""
    with np.errstate(all="ignore"):
        squares = float(np.einsum("i,i->", values, values)) if values.dtype.kind == "f" else np.inf
    if not squares < np.inf:
        squares = float(np.square(values[np.isfinite(values)], dtype=float).sum())
    return (squares / max(len(values), 1)) ** 0.5


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    """Infinite if one has an infinity or a NaN that the other lacks."""
    if a.dtype.kind != "f":
        return float((a != b).mean()) if a.size else 0.0
    with np.errstate(all="ignore"):
        gap = a - b
        if np.isfinite(gap.sum()):
            return _size(gap)
    odd = ~np.isfinite(gap)
    return _size(gap) if np.array_equal(a[odd], b[odd], equal_nan=True) else np.inf
