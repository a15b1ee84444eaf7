"""Parsing `key=value` words with Hydra's grammar."""

import ast
import os
import re
import shlex
from collections.abc import Iterable
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from rlexp.config.separators import refuse_ambiguous_count, separator_hint
from rlexp.core.errors import RequestError

_PATH_KEYS = ("out", "init_from")
_OTHER_NAMES = {"hydra.run.dir": "out", "hydra.sweep.dir": "out", "hydra.launcher.n_jobs": "jobs"}
_PLAIN = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./:-]*", re.IGNORECASE | re.ASCII)
_QUOTED = re.compile(r"""(['"])(\\.|(?!\1)[^\\])*\1""", re.DOTALL)
_MEANT_AS_SYNTAX = re.compile(r"""\s*([\[{('"].*|.*\$\{[^}]*|\w+\(.*\)\s*|\w+\([^)]*)""", re.DOTALL)
"""A list, a mapping, a tuple, quoted text, an open interpolation, or a call such as `range(5)`, closed or not."""


def quoted(text: str) -> str:
    """`text` as one string in Hydra's grammar, whatever is in it."""
    return "'" + re.sub(r"(\\*)('|$)", lambda match: 2 * match[1] + ("\\'" if match[2] else ""), text) + "'"


def written(value: Any) -> str:
    """In Hydra's grammar. Text stays text, even if it looks like a number or a list."""
    if isinstance(value, dict):
        keys = (re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", str(key)) for key in value)  # a key cannot be quoted
        return "{" + ",".join(f"{key}:{written(item)}" for key, item in zip(keys, value.values(), strict=True)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, str):
        return value if _PLAIN.fullmatch(value) else quoted(value)
    return "null" if value is None else repr(value).lower()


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


def values_of(words: Iterable[str]) -> dict[str, Any]:
    return {override.key_or_group: override.value() for override in parse(words)}


def is_about_launching(word: str) -> bool:
    return word.lstrip("+~").startswith(("jobs=", "hydra/launcher=", "hydra.launcher."))


def _parse_one(parser: OverridesParser, word: str, sweeping: bool) -> Override:
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        raise RequestError(f"{word!r} is not of the form key=value. `rlexp --help` shows the commands.")
    for choice in value.split(","):
        refuse_ambiguous_count(key, choice)
    key = _OTHER_NAMES.get(key.lstrip("+"), key)
    value = _from_an_agent(value) if "WANDB_SWEEP_ID" in os.environ and key != "out" else value
    value = _as_a_label(key.lstrip("+"), value) if equals else value
    if key in _PATH_KEYS and not value:
        raise RequestError(f"{key}= is empty. Give a path, or leave the key out.")
    is_path = key == "out" or (key in _PATH_KEYS and not sweeping)
    if is_path and value != "null" and not value.startswith(("'", '"')):
        value = quoted(value)  # a path is text even if it looks like a number, a list or a sweep
    # Hydra refuses accents, brackets and some signs outside quotes, though in `prices (1).csv` their meaning is plain.
    attempts, texts = [value], re.split(r",(?![^(\[{]*[)\]}])", value) if sweeping else [value]
    if not any(map(_MEANT_AS_SYNTAX.fullmatch, texts)):
        attempts.append(",".join(map(quoted, texts)))
    for attempt in attempts:
        try:
            return parser.parse_overrides([key + equals + attempt])[0]
        except (HydraException, RecursionError) as error:
            problem = str(error).splitlines()[0]
    raise RequestError(
        f"Cannot read {word}: {problem}. Write lists as [1,2], mappings as {{a:1}} and tuples as {{_tuple_:[1,2]}}. "
        "Text with brackets needs quotes of its own inside the shell's, in a list too. "
        f"If the whole value is text: {_as_text(key, value)}"
    )


def _as_a_label(key: str, value: str) -> str:
    """A name and notes are free text, and tags need no brackets. In none of them does a comma mean a sweep."""
    if key in ("name", "notes") and value != "null" and not _QUOTED.fullmatch(value):
        return quoted(value) if value else "null"
    if key == "tags" and (bare := re.fullmatch(r"""\[([^][{}'"]*)\]|([^][{}'"]*)""", value)):
        tags = [] if value == "null" else [tag.strip() for tag in (bare[1] or bare[2] or "").split(",")]
        return f"[{','.join(map(quoted, filter(None, tags)))}]"
    return f"[{value}]" if key == "tags" and not value.startswith("[") else value


def _as_text(key: str, value: str) -> str:
    """The word to type into a shell."""
    return shlex.quote(f"{key}={quoted(value)}" if '"' in value or "\\" in value else f'{key}="{value}"')


def _from_an_agent(value: str) -> str:
    """`wandb agent` writes values as Python prints them, such as `None` and `{'pi': [64]}`."""
    try:
        item = ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return value
    return written(item) if item is None or isinstance(item, dict | list) else value
