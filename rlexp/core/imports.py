"""Finding a class or function by its dotted name."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from rlexp.core import live
from rlexp.core.errors import RequestError, suggest

Blueprint = dict[str, Any]
"""`{"_target_": "module.Class", **arguments}`, left unbuilt so that a policy file can record it."""

TUPLE = "_tuple_"
INSTALL_IT = "Install it, or run rlexp from the folder that holds it."


def import_module(name: str, if_missing: str) -> ModuleType:
    """`if_missing` is the message if there is no such module. An error in its own code keeps its traceback."""
    if os.getcwd() not in sys.path:  # a console script, unlike `python script.py`, does not look there by itself
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise RequestError(if_missing) from error


def import_extra(name: str, extra: str) -> Any:
    """A package that rlexp installs only on request."""
    return import_module(name, f'{name} is in the {extra} extra: pip install ".[{extra}]" in a clone of rlexp.')


def locate(name: Any) -> Any:
    """Import `module.Class`, unless it was passed in from Python."""
    if callable(name):
        return name
    if live.is_label(name) or str(name) in live.given():
        return live.find(name)
    module, _, attribute = str(name).rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), attribute)):
        raise RequestError(f"{name!r} does not name a class or function. Write it as module.Name.")
    found = import_module(module, f"Cannot import {name}: there is no module {module}. {INSTALL_IT}")
    if not hasattr(found, attribute):
        raise RequestError(f"Cannot import {name}: {module} has no {attribute}.{suggest(attribute, dir(found))}")
    return getattr(found, attribute)


def check_arguments(creator: Callable[..., Any], owner: str, arguments: dict[str, Any], given: int = 0) -> None:
    """Refuse keyword `arguments` that are unknown or missing. The first `given` parameters are rlexp's to fill."""
    try:
        parameters = list(inspect.signature(creator).parameters.values())
    except TypeError:
        raise RequestError(f"Cannot call {owner}. Name a class or a function.") from None
    except ValueError:  # written in C
        return
    named = {p.name: p for p in parameters[given:] if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for key in (key for key in arguments if key not in named):
            raise RequestError(
                f"Unknown key {key} in {owner}.{suggest(key, named)} It takes: {', '.join(named) or 'nothing'}."
            )
    if missing := [name for name, p in named.items() if p.default is p.empty and name not in arguments]:
        raise RequestError(f"A value for {' and '.join(missing)} is missing in {owner}. Add it.")


def with_tuples(value: Any) -> Any:
    """A copy in which each `{"_tuple_": [a, b]}` is `(a, b)`, and each label of a live object is that object.

    Neither YAML nor the command line has those.
    """
    if type(value) not in (dict, list):
        return live.resolved(value)
    if isinstance(value, dict) and TUPLE in value:
        if len(value) > 1 or not isinstance(value[TUPLE], list):
            raise RequestError(f"A tuple is written as {{{TUPLE}:[1,2]}}, unlike {value}.")
        return tuple(with_tuples(value[TUPLE]))
    if isinstance(value, dict):
        return {key: with_tuples(item) for key, item in value.items()}
    return [with_tuples(item) for item in value]
