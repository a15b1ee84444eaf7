"""The user's own modules that this process, or one that works for it, has imported."""

import hashlib
import inspect
import json
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

MAIN = "__main__"
NOT_THE_USERS = {"rlexp", "torch"}
"""Packages that are left out wherever they are. PyTorch writes modules of its own to temporary folders."""

_STANDARD_LIBRARY = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))
_SUFFIXES = (".py", *EXTENSION_SUFFIXES)


class Source(NamedTuple):
    name: str  # from the folder that it was imported from, such as `my_envs/maze.py`
    sha256: str
    text: bytes | None  # None if it is compiled
    path: str | None = None  # unless it was installed, or typed into a notebook


_read: dict[str, tuple[object, Source | None]] = {}
"""By module, with its loader. A file's later edits reach a process only when a reload gives it a new loader."""
_from_others: list[Source] = []


def source_of(name: str, content: bytes, path: str | None = None) -> Source:
    """Python reads any line ending alike, so a checkout on another system has the same hashes."""
    text = content.replace(b"\r\n", b"\n") if name.endswith(".py") else None
    return Source(name, hashlib.sha256(content if text is None else text).hexdigest(), text, path)


def loaded() -> list[Source]:
    found = (_source(name, module) for name, module in sys.modules.copy().items())
    return list(dict.fromkeys([*filter(None, found), *_typed_in(), *_from_others]))


def script() -> list[Source]:
    """What was run as the main program, or defined in a notebook."""
    return [*filter(None, [_source(MAIN, sys.modules.get(MAIN))]), *_typed_in()]


def add(sources: Iterable[Source]) -> None:
    """Of another process."""
    _from_others.extend(sources)


@contextmanager
def including(sources: Iterable[Source] = ()) -> Iterator[None]:
    """These count until the block ends, and so do any that are added meanwhile."""
    before = len(_from_others)
    add(sources)
    try:
        yield
    finally:
        del _from_others[before:]


class Imports:
    """Cheap enough to ask at every step."""

    def __init__(self) -> None:
        self._count = (0, 0)
        self._told: set[Source] = set()

    def news(self, thorough: bool = False) -> list[Source]:
        """Those that it has not given before. Only a `thorough` look finds a module that was reloaded."""
        if (count := (len(sys.modules), len(_from_others))) == self._count and not thorough:
            return []
        self._count, found = count, [source for source in loaded() if source not in self._told]
        self._told.update(found)
        return found


def _source(name: str, module: Any) -> Source | None:
    if not issubclass(type(module), ModuleType):
        return None
    contents = object.__getattribute__(module, "__dict__")  # a lazy module would load if it were asked
    loader = contents.get("__loader__")
    if name not in _read or _read[name][0] is not loader:
        path = contents.get("__file__") or (getattr(loader, "path", None) if name == MAIN else None)
        _read[name] = loader, _read_if_own(getattr(contents.get("__spec__"), "name", name), path)
    return _read[name][1]


def _read_if_own(module: str, path: object) -> Source | None:
    if not (isinstance(path, str) and path.endswith(_SUFFIXES) and os.path.isabs(path)):
        return None
    if module.partition(".")[0] in NOT_THE_USERS or module.startswith("__editable__"):  # which pip wrote
        return None
    root = path
    for _ in range(module.count(".") + 1 + os.path.basename(path).startswith("__init__.")):
        root = os.path.dirname(root)
    if (installed := _installed_in(root)) is not None and not installed:
        return None
    name = PurePath(os.path.relpath(path, root)).as_posix()
    if installed is None or name in installed:
        with suppress(OSError):
            return source_of(name, Path(path).read_bytes(), path if installed is None else None)
    return None


@cache
def _installed_in(folder: str) -> frozenset[str] | None:
    """None unless it is a folder of libraries. Then, the files that pip copied there from a project on this disk."""
    place, own = Path(folder), set[str]()
    packages = list(place.glob("*.dist-info"))
    for package in packages:
        with suppress(OSError, ValueError, KeyError, TypeError):
            if os.path.isdir(unquote(urlsplit(json.loads((package / "direct_url.json").read_bytes())["url"]).path)):
                own.update(line.partition(",")[0] for line in (package / "RECORD").read_text("utf-8").splitlines())
    is_pythons = f"{folder}{os.sep}".startswith(_STANDARD_LIBRARY) or {"site-packages", "dist-packages"} & {
        *place.parts
    }
    return frozenset(own) if is_pythons or (packages and place != Path.cwd()) else None


def _typed_in() -> Iterator[Source]:
    """A notebook has no file, so each of its functions, and each class's methods, stand for one."""
    main = sys.modules.get(MAIN)
    if main is None or hasattr(main, "__file__") or hasattr(main.__loader__, "path"):
        return
    for name, thing in list(vars(main).items()):
        is_code = inspect.isfunction(thing) or inspect.isclass(thing)
        if is_code and (thing.__module__, thing.__name__) == (MAIN, name):
            parts = vars(thing).values() if inspect.isclass(thing) else [thing]
            with suppress(OSError):  # the interpreter's prompt keeps no source
                if text := "\n".join(inspect.getsource(part) for part in parts if inspect.isfunction(part)):
                    heading = f"class {name}:\n" * inspect.isclass(thing)
                    yield source_of(f"{MAIN}/{name}.py", f"{heading}{text}".encode(errors="replace"))
