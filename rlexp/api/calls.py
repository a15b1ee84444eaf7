"""What the functions share in reading their arguments."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.core import live
from rlexp.core.errors import RequestError

if TYPE_CHECKING:
    from rlexp.config.request import Request

Location = str | os.PathLike[str]
"""A run's folder, a `Result`, `latest`, or where it makes sense a file."""

Override = str | os.PathLike[str] | Mapping[str, Any]


@contextmanager
def words_of(
    overrides: Sequence[Override], settings: Mapping[str, Any], run: Location | None = None, sweeping: bool = False
) -> Iterator[list[str]]:
    """Meanwhile their objects can be found, and those that this process was last given for `run`."""
    from rlexp.config.keywords import Words

    given = Words(overrides, settings, sweeping, None if run is None else live.labels_at(_place(run)))
    with live.using({} if run is None else live.remembered(_place(run))), live.using(given.objects):
        yield given.words


def _place(run: Location) -> Path:
    from rlexp.run.folder import find_run

    return find_run("latest") if path_of(run) == "latest" else Path(path_of(run))


def path_of(location: object) -> str:
    if not isinstance(location, str | os.PathLike):
        raise RequestError(f"Name a folder or a file, or pass a result, unlike {location!r:.60}.")
    return os.fspath(location)


def request_of(start: Sequence[str], words: Sequence[str], config_dir: Location | None) -> Request:
    """`start` is the beginning of the command that would do the same."""
    from rlexp.config.request import Request

    return Request.of(["rlexp", *start], words, config_dirs(config_dir))


def config_dirs(config_dir: Location | None) -> list[str]:
    return [path_of(config_dir)] if config_dir else []


def names_an_object(word: str) -> bool:
    return any(name in word for name in live.given())


def with_the_instances_size(words: list[str]) -> list[str]:
    """An instance has one size, whatever the algorithm's own default for `env.n_envs`."""
    from rlexp.envs.live_envs import is_instance, size_of

    named = [label for label in live.given() if live.is_label(label) and any(label in word for word in words)]
    envs = [live.find(label) for label in named if live.key_and_name(label)[0] == "env"]
    return [f"env.n_envs={size_of(env) or 1}" for env in envs if is_instance(env)][:1] + words


def checked_trust(trust: object) -> bool:
    """Any text or list would count as true, and let a stranger's file run code."""
    if trust not in (True, False, None):
        raise RequestError(f"trust must be True or False, not {trust!r}.")
    return bool(trust)
