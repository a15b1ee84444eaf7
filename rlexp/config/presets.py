"""Finding the settings for an algorithm on an environment."""

import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

from rlexp.config.library import Config, Library
from rlexp.core.errors import RequestError, suggest

ATARI = "Atari"
"""Stands for every game that has no preset of its own."""


def find_preset(
    library: Library, kind: str, lineage: list[str], env: str | None, env_keys: Config
) -> tuple[str | None, str]:
    """The preset's config path if there is one, and a few words that say what was taken.

    `lineage` is the algorithm and then its parents. `tuned` falls back to `zoo`, for each of them in turn.
    """
    kinds = ["none", *library.subgroups("preset")]
    if kind not in kinds:
        raise RequestError(f"There is no preset={kind}.{suggest(kind, kinds)} The choices are: {', '.join(kinds)}.")
    if kind == "none":
        return None, "preset none"
    env_names = names_of_env(library, env, env_keys)
    for algo in lineage:
        for source in [kind, "zoo"] if kind == "tuned" else [kind]:
            for name in env_names:
                if library.file(f"preset/{source}/{algo}/{name}") is not None:
                    return f"preset/{source}/{algo}/{name}", f"preset {source}/{algo}/{name}"
    return None, f"the algorithm's defaults (no {kind} preset for this pair)"


def names_of_env(library: Library, env: str | None, env_keys: Config) -> list[str]:
    """Those under which settings for it may be filed, the most particular first."""
    env_id = str(env_keys["id"])
    chosen = library.load(f"env/{env}") if env and library.file(f"env/{env}") else {}
    named_by_file = chosen.get("env", chosen).get("id", env_id) == env_id  # unless env.id was changed since
    names = [name for name in (env if named_by_file else None, library.short_env_name(env_id), env_id) if name]
    is_atari = re.fullmatch(r"(.*:)?(ALE/.*|\w+NoFrameskip-v\d)", env_id) and env_keys.get("atari") is not False
    return [*names, ATARI] if is_atari else names


def preset_values(library: Library, preset: str, lineage: list[str], own_keys: Mapping[str, Any]) -> Config:
    """A parent's preset leaves alone the keys that its children list in `own_keys`, which make them what they are."""
    values, children = library.load(preset), lineage[: lineage.index(preset.split("/")[2])]
    for child in children:
        keys = own_keys.get(child, [])
        if not isinstance(keys, list):
            raise RequestError(f"own_keys in algo/{child}.yaml must be a list, such as [algo.gradient_steps].")
        for *parents, last in (str(key).split(".") for key in keys):
            reduce(lambda node, key: node.get(key, {}), parents, values).pop(last, None)
    return values


def all_presets(library: Library) -> list[tuple[str, str, str]]:
    """Kind, algorithm and environment."""
    return [
        (kind, algo, env)
        for kind in library.subgroups("preset")
        for algo in library.subgroups(f"preset/{kind}")
        for env in library.options(f"preset/{kind}/{algo}")
    ]
