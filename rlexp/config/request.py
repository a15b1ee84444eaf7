"""What the user asked for, before it is composed."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Self

from rlexp.config.composition import Composed, compose
from rlexp.config.library import Library
from rlexp.core import live
from rlexp.core.errors import RequestError


@dataclass(frozen=True)
class Request:
    library: Library
    words: list[str]  # key=value
    file: Path | None
    command: str
    began: float = field(default_factory=perf_counter)

    @classmethod
    def of(cls, start: Sequence[str], arguments: Iterable[object], config_dirs: Sequence[str | Path] = ()) -> Self:
        """`start` is the beginning of the command that would do the same."""
        began, words = perf_counter(), [str(argument) for argument in arguments]
        yaml_names = [word for word in words if word.lower().endswith((".yaml", ".yml"))]
        named = [word for word in yaml_names if "=" not in word or Path(word).is_file()]
        if len(named) > 1:
            raise RequestError(f"Give one config file, not {' and '.join(named)}.")
        flags = [word for folder in config_dirs for word in ("--config-dir", str(folder))]
        command = shlex.join([*start, *words, *flags])
        keys, file = [word for word in words if word not in named], Path(named[0]) if named else None
        return cls(Library.of(config_dirs), keys, file, command, began)

    def compose(self, complete: bool = True) -> Composed:
        composed = compose(self.library, self.words, self.file, complete)
        if str(composed.config["algo"].get("_target_")) in live.given():
            from rlexp.config.plans import drop_idle_keys  # which loads PyTorch

            typed = {key for word in self.words for key in re.findall(r"^\+*algo[./](\w+)", word)}
            drop_idle_keys(composed.config, typed)
        return composed
