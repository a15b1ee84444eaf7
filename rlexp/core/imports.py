"""Finding a class or function by its dotted name."""

import importlib
import os
import sys
from typing import Any

from rlexp.core.errors import RequestError

Blueprint = dict[str, Any]
"""`{"_target_": "module.Class", **arguments}`, left unbuilt so that a policy file can record it."""


def make_current_folder_importable() -> None:
    """A console script, unlike `python script.py`, does not look in the current folder by itself."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def locate(name: str) -> Any:
    """Import `module.Class`. An error raised by the module's own code keeps its traceback."""
    module, _, attribute = str(name).rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), attribute)):
        raise RequestError(f"{name!r} does not name a class or function. Write it as module.Name.")
    make_current_folder_importable()
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise RequestError(
            f"Cannot import {name}: there is no module {error.name}. "
            "Install it, or run rlexp from the folder that holds it."
        ) from error
    if not hasattr(found, attribute):
        raise RequestError(f"Cannot import {name}: {module} has no {attribute}.")
    return getattr(found, attribute)
