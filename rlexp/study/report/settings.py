"""A run's settings as flat keys, and which of them the user chose."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlexp.run.folder import SEARCH
from rlexp.study.report.wording import printable

Settings = dict[str, Any]
"""Dotted keys and hashable values. A null is left out, so a key that a later release adds as null changes nothing."""

ALGO, ENV, STAGE = "algo.name", "env.id", "search"

_NOT_LEARNING = re.compile(
    r"(format|name|notes|tags|seed|out|resume|jobs|render|env\.id|algo\.parents|eval\.(render|video|prefix)"
    r"|(logger|log|checkpoint|search|hydra)\..*)"
)
CIRCUMSTANCES = (
    *("device", "engine", "threads", "buffer.device", "env.vector", "env.workers", "init_from", "test.episodes"),
    *(f"eval.{key}" for key in ("episodes", "n_envs", "seed", "every_steps", "every_episodes", "every_seconds")),
)
"""These may change from seed to seed, so they tell groups apart only where one seed was run with several values."""


@dataclass(frozen=True)
class Baseline:
    """What an algorithm gets on an environment if nothing else is asked for."""

    defaults: Settings
    preset: Settings


Baselines = Callable[[str, str, str], Baseline | None]
"""Takes the algorithm, the environment's id and the kind of preset. None if the algorithm's file is not here."""


def flat(config: Mapping[Any, Any]) -> Settings:
    return dict(_items(config, ""))


def _items(config: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _items(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            is_plain = isinstance(value, str | int | float) and value == value  # NaN equals nothing, itself included
            yield f"{prefix}{key}", value if is_plain else shown(value, digits=17)


def learning_settings(config: Settings) -> Settings:
    """Without the seed, folders, logging and circumstances."""
    kept = {key: value for key, value in config.items() if is_of_the_experiment(key) and key not in CIRCUMSTANCES}
    if kept.get("horizon") == kept.get("steps"):
        kept.pop("horizon", None)
    return kept | ({"init_from": "a saved policy"} if "init_from" in config else {})


def search_stage(folder: Path) -> Settings:
    """A trial's score is flattered by having been picked, so it is never pooled with the same settings' fresh seeds."""
    settings = folder.resolve().parent
    stage = settings.parent
    if stage.name not in ("trials", "confirmation") or not (stage.parent / SEARCH).exists():
        return {}
    number = settings.name.removeprefix("trial-")
    if not number.isdecimal():
        return {STAGE: settings.name}
    return {STAGE: f"{'trial' if stage.name == 'trials' else 'winner'}-{int(number)}"}


def is_of_the_experiment(key: str) -> bool:
    return not _NOT_LEARNING.fullmatch(key)


def differing_keys(many: Iterable[Settings]) -> list[str]:
    many = list(many)
    keys = dict.fromkeys(key for settings in many for key in settings)
    return [key for key in keys if len({settings.get(key) for settings in many}) > 1]


def typed_words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []


def typed_keys(command: str) -> tuple[set[str], bool]:
    """The keys on a run's command line, and whether they are all that was asked for, with no file to add more."""
    words = typed_words(command)
    keys = {word.lstrip("+~").partition("=")[0] for word in words if "=" in word or word.startswith("~")}
    from_file = "experiment" in keys or any(word.endswith((".yaml", ".yml")) for word in words)
    complete = {"algo", "env"} <= keys and not from_file
    parts = {f"{key.replace('/', '.')}._target_" for key in keys if key.startswith("algo/")}
    parts |= {"buffer._target_", "buffer.sampler"} if "buffer" in keys else set()
    return keys - {"algo", "env", "buffer"} | parts, complete


def shown(value: Any, digits: int = 3) -> str:
    """Much as it would be typed."""
    if isinstance(value, list | tuple):
        return f"[{','.join(shown(item, digits) for item in value)}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{shown(value[key], digits)}" for key in sorted(value, key=str)) + "}"
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        exact = repr(value)
        return exact if len(exact) <= digits + 6 else repr(float(f"{value:.{digits + 1}g}"))
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else printable(value)


def short_key(key: str) -> str:
    return printable("algo" if key == ALGO else key.removeprefix("algo.").removesuffix("._target_"))


def short_value(key: str, value: Any, digits: int = 3) -> str:
    """One of our own parts goes by its class's name."""
    is_our_part = key.endswith("._target_") and str(value).startswith("rlexp.")
    return str(value).rpartition(".")[2] if is_our_part else shown(value, digits)
