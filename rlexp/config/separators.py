"""Numbers written with a decimal comma or a thousands separator, which YAML and Hydra read as something else."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from rlexp.core.errors import RequestError

_LARGE_COUNTS = re.compile(
    r"(\w+_)?(steps|episodes|updates)|capacity|horizon|learning_starts|target_update_interval|batch_size"
)
_LIKE_A_NUMBER = re.compile(r"[-+]?\d+((?:[,.' ]\d{3})*[,.' ]\d+)?([eE][-+]?\d+)?")
_PASSED_ON = ("kwargs", "wrappers", "callbacks", "encoder")  # the user's own keys, whatever their names


def separator_hint(value: Any) -> str:
    """A sentence to add to an error about `value`, or nothing."""
    parts = _LIKE_A_NUMBER.fullmatch(value) if isinstance(value, str) else None
    if parts is None:
        return ""
    is_plain = re.fullmatch(r"(\.\d+)?", parts[1] or "")
    return " Write a number without quotes." if is_plain else " Write numbers as 0.98 and 100000."


def refuse_ambiguous_count(key: str, text: str, where: str = "") -> None:
    """`steps: 100.000` is a hundred to YAML, and a hundred thousand to half of Europe."""
    *groups, name = key.lstrip("+").split(".")
    if _LARGE_COUNTS.fullmatch(name) and not set(groups) & set(_PASSED_ON) and re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise RequestError(f"{key} is {text}{where}, which has two readings. Write {text[:-4]} or {text[:-4]}000.")


def refuse_ambiguous_counts(text: str, where: str) -> None:
    """In a valid YAML file. Loading it loses how its numbers were written."""
    if re.search(r"\d\.000\b", text):
        for key, written in _scalars(yaml.compose(text, yaml.SafeLoader), ""):
            refuse_ambiguous_count(key, written, where)


def _scalars(node: yaml.Node | None, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, yaml.ScalarNode):
        yield key, node.value
    elif isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            yield from _scalars(value, f"{key}.{name.value}".removeprefix("."))
