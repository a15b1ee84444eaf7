"""What the user asked of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from rlexp.core.errors import RequestError, some, suggest
from rlexp.study.report.records import Run

Value = TypeVar("Value")


@dataclass(frozen=True)
class Options:
    group_by: list[str] | None = None  # None is every setting that differs
    metric: str | None = None
    curve: str | None = None
    lower_is_better: bool = False
    threshold: float | Mapping[str, float] | None = None
    reference: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the scores that become 0 and 1
    labels: Mapping[str, str] = field(default_factory=dict)
    labels_are_shared: bool = False  # a file may serve several reports, and so name what this one lacks
    title: str | None = None
    smooth: float = 0.0  # the weight of a moving average


def by_environment(
    key: str, given: Mapping[str, Value], runs: Mapping[str, Sequence[Run]], strict: bool
) -> dict[str, Value]:
    """An environment's name stands for all its variants. With `strict`, a name that fits none is a mistake."""
    names = {env: its_runs[0].env_spellings for env, its_runs in runs.items()}
    for name in given if strict else ():
        if not any(name in spellings for spellings in names.values()):
            raise RequestError(
                f"{key} names {name}, where nothing ran.{suggest(name, names)} There are: {some(names)}."
            )
    found = {env: next((name for name in spellings if name in given), None) for env, spellings in names.items()}
    return {env: given[name] for env, name in found.items() if name is not None}
