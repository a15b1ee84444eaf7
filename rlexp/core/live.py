"""Objects that were passed in from Python.

A config stays plain text: in an object's place it holds a label, such as `<live algo.encoder MyModule>`. The objects
themselves stay in this process, which finds them by their labels for as long as a call lasts.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeGuard

from rlexp.core.errors import RequestError

Objects = Mapping[str, Any]
"""By label. One that can be imported goes by its dotted name instead, which having been given vouches for."""

KEYWORDS = {
    "encoder": "algo.encoder",
    "learner": "algo._target_",
    "eval_env": "eval.env.id",
    "prices": "env.kwargs.prices",
}
"""Short keywords for the keys that most often get an object."""

_LABEL = re.compile(r"<live (\S+) (\w+)>")
_GIVEN: ContextVar[Objects] = ContextVar("live objects", default=MappingProxyType({}))
_BY_FOLDER: dict[Path, Objects] = {}


def in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def label(key: str, name: str) -> str:
    plain_key, plain_name = re.sub(r"\s", "_", key), re.sub(r"\W", "", name)
    return f"<live {plain_key} {plain_name or 'object'}>"


def is_label(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and _LABEL.fullmatch(value) is not None


def key_and_name(text: str) -> tuple[str, str]:
    _, key, name = text[1:-1].split(" ")
    return key, name


def labels_in(node: Any) -> list[str]:
    if isinstance(node, dict | list):
        items = node.values() if isinstance(node, dict) else node
        return list(dict.fromkeys(found for item in items for found in labels_in(item)))
    return [node] if is_label(node) else []


def labels_at(location: Path) -> set[str]:
    """Those in a policy file, whose text comes first, or in the records of a run, a sweep or a search."""
    place, found = location.expanduser(), set[str]()
    for path in (place, *(place / name for name in ("config.yaml", "sweep.json", "search.json"))):
        with suppress(OSError), path.open("rb") as file:
            text = " ".join(file.read(1_000_000).decode(errors="replace").split())  # YAML may break a line in one
            found |= {match[0] for match in _LABEL.finditer(text)}
    return found


def given() -> Objects:
    return _GIVEN.get()


@contextmanager
def using(objects: Objects) -> Iterator[None]:
    token = _GIVEN.set({**given(), **objects})
    try:
        yield
    finally:
        _GIVEN.reset(token)


def remember(folder: Path) -> None:
    """So that this process can resume, load and evaluate what is in the folder without being given them again."""
    _BY_FOLDER[folder.resolve()] = given()


def remembered(location: Path) -> Objects:
    """For a run, a file inside one, or a run of a sweep."""
    place = location.expanduser().resolve()
    return next((_BY_FOLDER[folder] for folder in (place, *place.parents) if folder in _BY_FOLDER), {})


def find(text: str) -> Any:
    require(text)
    return given()[text]


def resolved(node: Any) -> Any:
    """A copy of nested settings, with the objects in place of their labels."""
    if type(node) is dict:
        return {key: resolved(item) for key, item in node.items()}
    if type(node) is list:
        return [resolved(item) for item in node]
    return find(node) if is_label(node) else node


def described(labels: list[str]) -> str:
    """As the arguments of a call."""
    keywords = {key: keyword for keyword, key in KEYWORDS.items()}
    return ", ".join(f"{keywords.get(key, key)}={name}" for key, name in map(key_and_name, labels))


def require(node: Any) -> None:
    """Name at once all the objects that these settings need and lack."""
    if lacking := [text for text in labels_in(node) if text not in given()]:
        raise RequestError(
            f"This needs objects that were passed in from Python, which no file holds: {described(lacking)}. "
            "Pass them again, under the same names, to rlexp.train, resume, load_policy, evaluate or export. For the "
            "command line to repeat a run, put such code in a module and such data in a file, and name those instead."
        )
