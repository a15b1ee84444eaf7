"""Reading the `config.yaml` of many runs quickly, with neither Hydra nor PyTorch."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from rlexp.core.errors import RequestError, os_errors_as
from rlexp.run.folder import CONFIG

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast, where PyYAML was built with it
_SECTION = re.compile(rb"\n(?=\w+:)")


def read_settings(run: Path) -> dict[str, Any]:
    """Runs have most of their sections in common, and each is parsed once. So the values must not be changed."""
    with os_errors_as(RequestError, f"Cannot read {run / CONFIG}"):
        content = (run / CONFIG).read_bytes()
    sections = [_parsed(section) for section in _SECTION.split(content)]
    if None in sections:  # edited by hand, with a comment at the top or an anchor, say
        sections = [_parsed(content)]
    settings = {key: value for section in sections for key, value in (section or {}).items()}
    if not all(isinstance(settings.get(key), dict) for key in ("algo", "env")):
        raise RequestError(f"{run / CONFIG} is damaged, or is not one that rlexp saved. Restore it from a copy.")
    return settings


@lru_cache(maxsize=4096)
def _parsed(text: bytes) -> dict[str, Any] | None:
    try:
        values = yaml.load(text + b"\n" * (b"\0" not in text), LOADER)
    except (yaml.YAMLError, RecursionError, ValueError):
        return None
    return values if isinstance(values, dict) else None
