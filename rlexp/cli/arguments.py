"""What the commands share in reading their arguments."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from rlexp.core.errors import RequestError, suggest


class Parser(argparse.ArgumentParser):
    """Flags may stand anywhere among the other words."""

    def __init__(self) -> None:
        super().__init__(prog="rlexp", add_help=False, allow_abbrev=False)
        self.add_argument("words", nargs="*")
        self.add_argument(
            "--config-dir", "-cd", "--config-path", "-cp", action="append", dest="config_dirs", default=[]
        )

    def error(self, message: str) -> NoReturn:
        raise RequestError(f"{message[0].upper()}{message[1:]}. `rlexp --help` shows the flags.")


def location_and_keys(command: str, arguments: Sequence[str], what: str) -> tuple[str, list[str], list[str]]:
    """The first word, the key=value words after it, and the config folders."""
    parsed = Parser().parse_intermixed_args(arguments)
    if not parsed.words:
        raise RequestError(f"Name {what}. `rlexp {command} --help` shows how.")
    return parsed.words[0], parsed.words[1:], parsed.config_dirs


def read_keys(command: str, words: Sequence[str], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`defaults`, changed by the words. Dotted keys stay flat, and a default of `{}` takes any key under it."""
    from rlexp.config.overrides import parse

    values = dict(defaults)
    for override in parse(words):
        key = override.key_or_group
        if key not in defaults and not any(
            key.startswith(f"{name}.") for name, value in defaults.items() if value == {}
        ):
            raise RequestError(
                f"Unknown key {key}.{suggest(key, defaults)} `rlexp {command}` takes: {', '.join(defaults)}."
            )
        values[key] = override.value()
    return values
