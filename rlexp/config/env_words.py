"""Writing an environment's settings as the words of a command."""

import re
from dataclasses import asdict
from typing import Any

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.overrides import quoted
from rlexp.config.plans import eval_recipe
from rlexp.config.saved import escaped, resolve
from rlexp.envs import EnvRecipe

_KEYS = ("wrappers", "max_episode_steps", "frame_stack", "frame_style", "atari", "curriculum", "normalize_obs")
_PLAIN = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./:-]*", re.IGNORECASE | re.ASCII)


def env_words(recipe: EnvRecipe, algo: str) -> list[str]:
    """With them `algo` gets this environment, whatever the config folder and the presets add to its id."""
    named = f"env={written(recipe.id)}"
    unchanged = asdict(eval_recipe(resolve(compose(Library(), [f"algo={algo}", named]).config)))
    wanted = asdict(recipe)
    words = [named]
    for name, value in unchanged["kwargs"].items():  # a mapping would be merged, and not replaced
        if name not in recipe.kwargs or (isinstance(value, dict) and value != recipe.kwargs[name]):
            words.append(f"~env.kwargs.{name}")
    changed = {name: value for name, value in recipe.kwargs.items() if (name, value) not in unchanged["kwargs"].items()}
    words += [f"env.kwargs.{name}={written(value)}" for name, value in changed.items()]
    return words + [f"env.{key}={written(wanted[key])}" for key in _KEYS if wanted[key] != unchanged[key]]


def written(value: Any) -> str:
    """In Hydra's grammar. Text stays text, even if it looks like a number, a list or an interpolation."""
    if isinstance(value, dict):
        keys = (re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", str(key)) for key in value)  # a key cannot be quoted
        return "{" + ",".join(f"{key}:{written(item)}" for key, item in zip(keys, value.values(), strict=True)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, str):
        return value if _PLAIN.fullmatch(value) else quoted(escaped(value))
    return "null" if value is None else repr(value).lower()
