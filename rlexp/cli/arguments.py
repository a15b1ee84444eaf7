"""What the commands share in reading their arguments."""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from rlexp.core.errors import RequestError, suggest

_POLICY = "a run's folder, a policy file, or `latest`"


class Parser(argparse.ArgumentParser):
    """Flags may stand anywhere among the other words."""

    def __init__(self) -> None:
        super().__init__(prog="rlexp", add_help=False, allow_abbrev=False)
        self.add_argument("words", nargs="*")
        self.add_argument(
            "--config-dir", "-cd", "--config-path", "-cp", action="append", dest="config_dirs", default=[]
        )

    def error(self, message: str) -> NoReturn:
        if message == "unrecognized arguments: --dry-run":
            raise RequestError("--dry-run is for starting a run, a sweep or a search, and for `rlexp clean`.")
        raise RequestError(f"{message[0].upper()}{message[1:]}. `rlexp --help` shows the flags.")


def location_and_keys(command: str, arguments: Sequence[str], what: str = _POLICY) -> tuple[str, list[str], list[str]]:
    """The first word, the key=value words after it, and the config folders."""
    parsed = Parser().parse_intermixed_args(arguments)
    if not parsed.words:
        raise RequestError(f"Name {what}. `rlexp {command} --help` shows how.")
    return parsed.words[0], parsed.words[1:], parsed.config_dirs


def places_and_keys(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words that name folders or files, and the key=value words."""
    keys = [word for word in words if ("=" in word or word.startswith("~env")) and not os.path.exists(word)]
    return [word for word in words if word not in keys], keys


def read_keys(command: str, words: Sequence[str], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`defaults`, changed by the words."""
    if not words:
        return dict(defaults)
    from rlexp.config.overrides import values_of

    given = values_of(words)
    for key in given:
        if key not in defaults:
            raise RequestError(
                f"Unknown key {key}.{suggest(key, defaults)} `rlexp {command}` takes: {', '.join(defaults)}."
            )
    return {**defaults, **given}
