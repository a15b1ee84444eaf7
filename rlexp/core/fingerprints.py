"""Telling apart two objects from Python that have one name, such as two lambdas. Only short hashes are kept."""

import hashlib
import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rlexp.core import live

_DEEPEST = 3


def fingerprints(config: Mapping[str, Any]) -> dict[str, str]:
    """Of each plain value that the config's objects hold, as `env scale`. A callback's counters are its own affair."""
    labels = live.labels_in({key: value for key, value in config.items() if key != "callbacks"})
    found = {}
    for label in labels:
        for name, value in _held(live.find(label)).items():
            if (content := _content(value, _DEEPEST)) is not None:
                found[f"{live.key_and_name(label)[0]} {name}"] = hashlib.sha256(content).hexdigest()[:6]
    return found


def _held(thing: Any) -> dict[str, Any]:
    if isinstance(thing, partial):
        return _held(thing.func) | {"arguments": thing.args} | thing.keywords
    if inspect.isfunction(thing):
        code, outside = thing.__code__, {}
        with suppress(ValueError):  # a cell that is still empty
            variables = inspect.getclosurevars(thing)
            outside = {**variables.globals, **variables.nonlocals}
        constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
        return outside | {"code": (code.co_names, constants, thing.__defaults__)}
    if _content(thing, _DEEPEST) is not None:
        return {"contents": thing}
    if isinstance(thing, type):
        return {}
    inner = getattr(thing, "unwrapped", thing)
    plain = (bool, int, float, str, tuple)  # arrays and lists are likelier to be an episode's state than a setting
    own = {name: value for name, value in getattr(inner, "__dict__", {}).items() if isinstance(value, plain)}
    return {name: value for name, value in own.items() if not name.startswith("_")}


def _content(value: Any, depth: int) -> bytes | None:
    """None if it is no plain data."""
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return repr(value).encode(errors="replace")
    if hasattr(value, "to_csv") and not isinstance(value, type):
        return str(value.to_csv()).encode(errors="replace")
    if isinstance(value, np.ndarray):
        return None if value.dtype.hasobject else value.tobytes()
    if depth and isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else value
        return b",".join(_content(item, depth - 1) or b"?" for item in items)
    return None
