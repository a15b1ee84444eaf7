"""`algo=auto`: choosing the algorithm and its settings from the table in auto.yaml."""

from collections.abc import Iterator
from contextlib import contextmanager

from rlexp.config.library import Config, Library
from rlexp.config.presets import names_of_env
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError

AUTO = "auto"
ABOUT = "The fastest measured recipe for the environment, or else a sound one for its spaces"

_REASONS = {
    "dataset_and_bounded": "for a data set with bounded continuous actions",
    "dataset": "for a data set",
    "goals_and_bounded": "for goals and bounded continuous actions",
    "goals_and_discrete": "for goals and discrete actions",
    "bounded": "for bounded continuous actions",
    "any": "which suits any spaces",
}


def is_meant(library: Library, algo: object) -> bool:
    """A user's own algorithm may have the name."""
    return algo == AUTO and library.file(f"algo/{AUTO}") is None


def choices_of(library: Library, group: str) -> list[str]:
    """What may follow `group=`."""
    return sorted({*library.options(group), *[AUTO] * (group == "algo")})


def choose_recipe(library: Library, draft: Config, env: str | None) -> tuple[list[str], str]:
    """The recipe's overrides, and a few words that say why. `draft` is the config without an algorithm."""
    table = library.load(AUTO)
    measured = _section(library, table, "measured")
    as_measured = draft["dataset"] is None and (draft["env"].get("wrappers") or []) == _own_wrappers(library, env)
    names = names_of_env(library, env, draft["env"]) if as_measured else []
    if name := next((name for name in names if name in measured), None):
        recipe, reason = measured[name], f"the fastest measured on {name}"
    else:
        situation, otherwise = _situation(draft), _section(library, table, "otherwise")
        if situation not in otherwise:
            raise RequestError(f"{library.file(AUTO)} has no otherwise.{situation}. Add it, or name an algorithm.")
        recipe, reason = otherwise[situation], _REASONS[situation]
    words = str(recipe).split()
    if not words or not words[0].startswith("algo=") or words[0] == f"algo={AUTO}":
        raise RequestError(f"A recipe in {library.file(AUTO)} must begin with an algorithm, as in algo=ppo: {recipe}")
    return words, f"algo=auto took {' '.join(words)}, {reason}"


@contextmanager
def explained(choice: str) -> Iterator[None]:
    """A refusal may name settings that the user never typed, so it says where they came from."""
    try:
        yield
    except RequestError as error:
        if choice:
            error.args = (f"{error} {choice}.",)
        raise


def _own_wrappers(library: Library, env: str | None) -> list[Config]:
    """Those in the environment's file. Any other may change the spaces that its recipe was measured on."""
    file = library.load(f"env/{env}") if env and library.file(f"env/{env}") else {}
    return file.get("env", file).get("wrappers") or []


def _section(library: Library, table: Config, name: str) -> Config:
    section = table.get(name) or {}
    if not isinstance(section, dict):
        raise RequestError(f"{name} in {library.file(AUTO)} must hold lines such as `CartPole: algo=ppo`.")
    return section


def _situation(draft: Config) -> str:
    """Makes one environment to see its spaces."""
    from rlexp.config.construct import Keys  # these load Gymnasium, which composing otherwise does without
    from rlexp.core.goals import has_goals
    from rlexp.envs import EnvRecipe

    config = resolve(draft | {"out": None})
    recipe: EnvRecipe = Keys(config, "env", config["env"]).build(EnvRecipe)
    with recipe.make() as env:
        spaces = recipe.spaces_of(env)
    bounded, goals = spaces.action.continuous and spaces.action.bounded, has_goals(spaces.observation)
    holds = {
        "dataset_and_bounded": config["dataset"] is not None and bounded,
        "dataset": config["dataset"] is not None,
        "goals_and_bounded": goals and bounded,
        "goals_and_discrete": goals and len(spaces.action.choices) == 1,
        "bounded": bounded and not spaces.observation.has_image,
    }
    return next((situation for situation in holds if holds[situation]), "any")
