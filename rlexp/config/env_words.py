"""Writing an environment's settings as the words of a command."""

from dataclasses import asdict

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.overrides import written
from rlexp.config.plans import eval_recipe
from rlexp.config.saved import escaped, resolve
from rlexp.envs import EnvRecipe

_KEYS = ["wrappers", "max_episode_steps", "frame_stack", "frame_style", "atari", "curriculum"]
_KEYS += ["action_masks", "autoreset", "normalize_obs"]


def env_words(recipe: EnvRecipe, algo: str) -> list[str]:
    """With them `algo` gets this environment, whatever the config folder and the presets add to its id."""
    named = f"env={written(escaped(recipe.id))}"
    unchanged = asdict(eval_recipe(resolve(compose(Library(), [f"algo={algo}", named]).config)))
    wanted = asdict(recipe)
    words = [named]
    for name, value in unchanged["kwargs"].items():  # a mapping would be merged, and not replaced
        if name not in recipe.kwargs or (isinstance(value, dict) and value != recipe.kwargs[name]):
            words.append(f"~env.kwargs.{name}")
    changed = {name: value for name, value in recipe.kwargs.items() if (name, value) not in unchanged["kwargs"].items()}
    words += [f"env.kwargs.{name}={written(escaped(value))}" for name, value in changed.items()]
    return words + [f"env.{key}={written(escaped(wanted[key]))}" for key in _KEYS if wanted[key] != unchanged[key]]
