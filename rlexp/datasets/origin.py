"""The environment that a data set was recorded in, and how a run's differs from it."""

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlexp.envs import EnvRecipe
from rlexp.envs.registry import find_creator

ORIGIN = "rlexp_env"
"""The entry of a Minari data set's metadata that `rlexp collect` adds."""


def describe(recipe: EnvRecipe) -> dict[str, Any]:
    """The `env.*` keys that shape an episode, in one spelling and with the defaults worked out."""
    spec, atari, curriculum = recipe.spec(), recipe.atari_settings, recipe.curriculum_settings
    described = {
        "id": spec.id,
        "kwargs": spec.kwargs | recipe.kwargs,
        "wrappers": [{"_target_": entry} if isinstance(entry, str) else entry for entry in recipe.wrappers],
        "max_episode_steps": recipe.max_episode_steps or spec.max_episode_steps,
        "frame_stack": recipe.frames,
        "frame_style": recipe.frame_style if recipe.frames > 1 else "repeat",
        "atari": atari and asdict(atari),
        "curriculum": curriculum and asdict(curriculum),
    }
    return dict(_as_json(described))


def differences(metadata: Path, recipe: EnvRecipe) -> Iterator[str]:
    """Each as `env.KEY=recorded (here …)`. Nothing that the file names is imported."""
    recorded, ours = _recorded(metadata), describe(recipe)
    their_arguments, our_arguments = recorded.pop("kwargs", {}), ours.pop("kwargs")
    if recorded.get("id") == ours["id"]:  # another task's arguments mean something else
        defaults = _defaults(recipe)
        for name in sorted((their_arguments.keys() | our_arguments.keys()) - {"render_mode"}):
            recorded[f"kwargs.{name}"] = (defaults | their_arguments).get(name)
            ours[f"kwargs.{name}"] = (defaults | our_arguments).get(name)
    for key, value in ours.items():
        if recorded.get(key, value) != value:
            yield f"env.{json.dumps(key)[1:-1]}={json.dumps(recorded[key])} (here {json.dumps(value)})"


def _recorded(metadata: Path) -> dict[str, Any]:
    """A data set from elsewhere may have Gymnasium's spec, which tells less. Damage is for its reader to report."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        entries = json.loads(metadata.read_text(encoding="utf-8"))
        if ORIGIN in entries:
            return dict(entries[ORIGIN]) | {"kwargs": dict(entries[ORIGIN]["kwargs"])}
        spec = json.loads(entries["env_spec"])
        known = {"id": spec["id"], "kwargs": dict(spec["kwargs"]), "max_episode_steps": spec["max_episode_steps"]}
        return known | ({} if spec["additional_wrappers"] else {"wrappers": []})
    return {}


def _defaults(recipe: EnvRecipe) -> dict[str, Any]:
    with suppress(TypeError, ValueError):  # it has no signature
        parameters = inspect.signature(find_creator(recipe.spec(), recipe.id)).parameters.values()
        return dict(_as_json({p.name: p.default for p in parameters if p.default is not p.empty}))
    return {}


def _as_json(value: Any) -> Any:
    """As a file gives it back. A registration may hold any object, of which only the type can be compared."""
    return json.loads(json.dumps(value, skipkeys=True, default=lambda other: f"<{type(other).__name__}>"))
