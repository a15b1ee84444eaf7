"""What a run's settings would have been with no overrides, so that a report can tell a preset's doing from a user's."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.overrides import quoted
from rlexp.config.presets import find_preset
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError
from rlexp.study.report.settings import Baseline, Baselines, flat


def find_baselines(config_dirs: Sequence[str]) -> Baselines:
    """Composing takes a tenth of a second, so each algorithm is composed once and its presets are only read."""
    library = Library.of(config_dirs)

    @cache
    def defaults(algo: str) -> dict[str, Any] | None:
        try:
            return resolve(compose(library, [f"algo={quoted(algo)}", "preset=none"], complete=False).config)
        except RequestError:  # a variant from a config folder that is not here
            return None

    @cache
    def baseline(algo: str, env: str, kind: str) -> Baseline | None:
        if (config := defaults(algo)) is None:
            return None
        short = env.rpartition(":")[2].rpartition("-v")[0]  # a built-in task's id has its module in front
        try:
            choice = short if library.file(f"env/{short}") else None
            preset, _ = find_preset(library, kind, [algo, *config["algo"]["parents"]], choice, {"id": env})
            return Baseline(flat(config), flat(library.load(preset)) if preset else {})
        except RequestError:
            return None

    return baseline
