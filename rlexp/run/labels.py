"""The keys that describe a run to people. Runs that differ only in these are the same experiment."""

from dataclasses import dataclass, fields
from typing import Annotated

from rlexp.core.checks import KeyGroup, tag


@dataclass(frozen=True)
class Labels(KeyGroup):
    name: str | None
    notes: str | None
    tags: list[Annotated[str, tag]]


LABELS = tuple(field.name for field in fields(Labels))
