"""Parsing `key=value` words with Hydra's grammar."""

import re
from collections.abc import Iterable

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from rlexp.config.separators import refuse_ambiguous_count, separator_hint
from rlexp.core.errors import RequestError

_PATH_KEYS = ("out", "init_from")
_SAME_AS_OUT = ("hydra.run.dir", "hydra.sweep.dir")


def quoted(text: str) -> str:
    """`text` as one string in Hydra's grammar, whatever is in it."""
    return "'" + re.sub(r"(\\*)('|$)", lambda match: 2 * match[1] + ("\\'" if match[2] else ""), text) + "'"


def parse(words: Iterable[str], sweeping: bool = False) -> list[Override]:
    parser = OverridesParser.create()
    overrides = [_parse_one(parser, word, sweeping) for word in words]
    for override in overrides:
        if override.is_sweep_override() and not sweeping:
            key, _, value = str(override.input_line).partition("=")
            raise RequestError(
                f"{override.input_line} has several values. Add -m to sweep over them, "
                f"or write a list as '{key}=[{value}]'.{separator_hint(value)}"
            )
    return overrides


def _parse_one(parser: OverridesParser, word: str, sweeping: bool) -> Override:
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        raise RequestError(f"{word!r} is not of the form key=value. `rlexp --help` shows the commands.")
    for choice in value.split(","):
        refuse_ambiguous_count(key, choice)
    key = "out" if key.lstrip("+") in _SAME_AS_OUT else key
    if key in _PATH_KEYS and not value:
        raise RequestError(f"{key}= is empty. Give a path, or leave the key out.")
    is_path = key == "out" or (key in _PATH_KEYS and not sweeping)
    if is_path and value != "null" and not value.startswith(("'", '"')):
        value = quoted(value)  # a path is text even if it looks like a number, a list or a sweep
    # Hydra refuses accents and some signs outside quotes, though their meaning is plain.
    attempts = [value]
    if not re.search(r"""[\[\]{}()'"]""", value):
        attempts.append(",".join(map(quoted, value.split(","))) if sweeping else quoted(value))
    for attempt in attempts:
        try:
            return parser.parse_overrides([key + equals + attempt])[0]
        except (HydraException, RecursionError) as error:
            problem = str(error).splitlines()[0]
    raise RequestError(
        f"Cannot read {word}: {problem}. Write lists as [1,2] and mappings as {{a:1}}, and put other text in quotes."
    )
