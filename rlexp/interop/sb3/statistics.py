"""Reading a `VecNormalize` file, which is a pickle, without importing or calling anything that it names."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rlexp.core.errors import RequestError
from rlexp.core.normalizer import LIMIT

_OUR_EPSILON = 1e-8


@dataclass(frozen=True)
class Running:
    mean: np.ndarray
    var: np.ndarray
    count: float


@dataclass(frozen=True)
class Statistics:
    observations: dict[str, Running]  # by Dict key, or under "" for a Box; empty if they were not normalised
    scales_rewards: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                state = _InertUnpickler(file).load().state
            found = state["obs_rms"] if state["norm_obs"] else {}
            found = found if isinstance(found, dict) else {"": found}
            epsilon, limit = float(state["epsilon"]), float(state["clip_obs"])
            running = {key: _running(item.state, epsilon) for key, item in found.items()}
            statistics = cls(running, state["norm_reward"] is True)
        except OSError as error:
            raise RequestError(f"Cannot read {path}: {error.strerror}. Name what `VecNormalize.save` wrote.") from error
        except Exception as error:  # a damaged pickle can raise almost anything
            raise RequestError(f"{path} is not a file that `VecNormalize.save` wrote ({error!r}).") from error
        if statistics.observations and limit != LIMIT:
            raise RequestError(
                f"{path} has clip_obs={limit:g}, and rlexp clips at {LIMIT:g}, so it would act otherwise."
            )
        return statistics


class _Inert:
    """Stands for every class and function that the pickle names, and only notes what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def append(self, item: Any) -> None: ...


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {})  # a new class each time, since a pickle can set its attributes


def _running(state: dict[str, Any], epsilon: float) -> Running:
    count = float(_array(state["count"]).item() if isinstance(state["count"], _Inert) else state["count"])
    mean, variance = _array(state["mean"]), _array(state["var"]) + (epsilon - _OUR_EPSILON)
    if not (np.isfinite([mean, variance]).all() and (variance > -_OUR_EPSILON).all() and 0 < count < np.inf):
        raise ValueError("its statistics are out of range")
    return Running(mean, variance, count)


def _array(saved: _Inert) -> np.ndarray:
    """From any of the three forms in which NumPy pickles numbers. The result is flat."""
    if saved.state is not None:
        _, shape, kind, fortran, content = saved.state
    elif len(saved.arguments) == 2:
        (kind, content), shape, fortran = saved.arguments, (), False
    else:
        content, kind, shape, order = saved.arguments
        fortran = order == "F"
    dtype = {"f4": "f4", "f8": "f8"}[kind.arguments[0]]
    values = np.frombuffer(content, (">" if kind.state[1] == ">" else "<") + dtype)
    return values.reshape(shape, order="F" if fortran else "C").astype(np.float64).ravel()
