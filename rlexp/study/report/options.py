"""What the user asked of the report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from rlexp.core.errors import RequestError, some, suggest

Value = TypeVar("Value")


@dataclass(frozen=True)
class Options:
    group_by: list[str] | None = None  # None is every setting that differs
    metric: str | None = None
    curve: str | None = None
    lower_is_better: bool = False
    threshold: float | Mapping[str, float] | None = None
    reference: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the scores that become 0 and 1


def by_environment(key: str, given: Mapping[str, Value], envs: Iterable[str], strict: bool) -> dict[str, Value]:
    """`Mine` stands for `module:Mine-v1`. With `strict`, a name that fits no environment is a mistake."""
    bare = {env: env.rpartition(":")[2] for env in envs}
    names = {env: [env, env.rpartition("-v")[0], name, name.rpartition("-v")[0]] for env, name in bare.items()}
    for name in given if strict else ():
        if not any(name in spellings for spellings in names.values()):
            raise RequestError(
                f"{key} names {name}, where nothing ran.{suggest(name, names)} There are: {some(names)}."
            )
    found = {env: next((name for name in spellings if name in given), None) for env, spellings in names.items()}
    return {env: given[name] for env, name in found.items() if name is not None}
