"""A config with its interpolations worked out, and its form in `config.yaml`."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlexp.config.library import Config
from rlexp.core.errors import RequestError
from rlexp.core.files import require_format

FORMAT = 1


def resolve(config: Config) -> Config:
    if not OmegaConf.has_resolver("now"):
        OmegaConf.register_new_resolver("now", lambda pattern: time.strftime(pattern), use_cache=True)
    try:
        return OmegaConf.to_container(OmegaConf.create(config), resolve=True, throw_on_missing=True)  # type: ignore[return-value]
    except (OmegaConfBaseException, RecursionError) as error:
        raise RequestError(
            f"{getattr(error, 'full_key', None) or 'The config'}: {str(error).splitlines()[0]}"
        ) from error


def as_yaml(value: Any) -> str:
    return OmegaConf.to_yaml(value) if isinstance(value, dict | list) else f"{value}\n"


def config_text(config: Config) -> str:
    """The folder is left out, so that the run can be moved and the file can start another."""
    return as_yaml(escaped({"format": FORMAT} | config | {"out": None, "resume": "never"}))


def escaped(node: Any) -> Any:
    """Text that merely looks like an interpolation must stay text when it is read again."""
    return map_texts(node, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def map_texts(node: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(node, dict):
        return {key: map_texts(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [map_texts(value, change) for value in node]
    return change(node) if isinstance(node, str) else node


def upgrade(values: Config, path: Path) -> Config:
    """A saved config of any released format, as the present one."""
    found = values.pop("format")
    if type(found) is not int or found < 1:
        raise RequestError(
            f"{path} has format: {found}. A saved config has a whole number there, and others leave it out."
        )
    require_format(path, found, FORMAT)
    if isinstance(env := values.get("env"), dict) and env.get("vector") == "async":
        env.setdefault("workers", env.get("n_envs", 1))  # in 0.2, each had a process to itself
    return values
