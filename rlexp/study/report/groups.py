"""Sorting runs into groups that differ only in their seeds, and naming each by what was asked of it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from rlexp.core.errors import RequestError, some, suggest
from rlexp.study.report.records import PUBLISHED, LeftOut, Run
from rlexp.study.report.settings import (
    ALGO,
    CIRCUMSTANCES,
    ENV,
    STAGE,
    Baseline,
    Baselines,
    Settings,
    differing_keys,
    short_key,
    short_value,
    typed_keys,
)
from rlexp.study.report.tasks import OF_A_TASK
from rlexp.study.report.wording import printable

_ALIASES = {"algo": ALGO, "env": ENV}


@dataclass(eq=False)
class Recipe:
    """The runs of one environment whose settings are all equal."""

    env: str
    settings: Settings
    runs: list[Run] = field(default_factory=list)
    asked: set[str] = field(default_factory=set)  # keys that the user set, unlike defaults and presets

    def baseline(self, baselines: Baselines) -> Baseline | None:
        if self.runs[0].tool:
            return None
        env_id = str(self.runs[0].config[ENV])
        return baselines(str(self.settings[ALGO]), env_id, str(self.settings.get("preset", "none")))


@dataclass(eq=False)
class Group:
    """One contender. On each environment it may have other presets, and so other settings."""

    naming: Settings  # the settings that its label is made of
    label: str = ""
    algorithm: str = ""  # the part of the label that names it
    number: int = 0  # its place in the report, from 1
    colour: int = 0
    place_in_labels: int | None = None
    runs: dict[str, list[Run]] = field(default_factory=dict)  # by environment
    left_out: list[LeftOut] = field(default_factory=list)
    recipes: list[Recipe] = field(default_factory=list)

    @property
    def tool(self) -> str | None:
        return self.recipes[0].runs[0].tool

    @property
    def is_published(self) -> bool:
        """Its curves have few points and are often smoothed already, so they are drawn as they were given."""
        return self.tool == PUBLISHED

    @property
    def is_a_trial(self) -> bool:
        return all(run.is_a_trial for recipe in self.recipes for run in recipe.runs)


def form_groups(
    runs: Sequence[Run], left_out: list[LeftOut], keys: list[str] | None, baselines: Baselines
) -> list[Group]:
    """Runs that repeat a seed are added to `left_out`. A group all of whose runs failed has none in `runs`."""
    absent = {entry.run: entry for entry in left_out if entry.run is not None}
    everyone = [*runs, *absent]
    _add_circumstances(everyone, keys or [])
    recipes = _recipes(everyone)
    for recipe in recipes:
        recipe.asked = _asked_keys(recipe, baselines)
    namings = _namings(recipes) if keys is None else [_chosen_naming(recipe, keys) for recipe in recipes]

    groups: dict[Hashable, Group] = {}
    for recipe, naming in zip(recipes, namings, strict=True):
        group = groups.setdefault(frozenset(naming.items()), Group(naming))
        group.recipes.append(recipe)
        first_with: dict[object, Run] = {}
        for run in recipe.runs:
            if run in absent:
                group.left_out.append(absent[run])
            elif (first := first_with.setdefault(run.seed, run)) is run:
                group.runs.setdefault(run.env, []).append(run)
            else:
                left_out.append(LeftOut(run.folder, "duplicate", f"has the settings and seed of {first.folder}", run))
    _label(list(groups.values()))
    return list(groups.values())


def by_env(recipes: Iterable[Recipe]) -> dict[str, list[Recipe]]:
    found = defaultdict(list)
    for recipe in recipes:
        found[recipe.env].append(recipe)
    return found


def full_key(key: str, runs: Sequence[Run]) -> str:
    known = {name for run in runs for name in (*run.config, *run.settings)}
    dotted = _ALIASES.get(key, key).replace("/", ".")
    for spelling in (dotted, f"algo.{dotted}", f"{dotted}._target_", f"algo.{dotted}._target_", f"env.kwargs.{dotted}"):
        if spelling in known:
            return spelling
    varied = some(map(printable, differing_keys(run.settings for run in runs)), 12) or "none"
    raise RequestError(f"No run sets {key}, which group_by names.{suggest(key, known)} Settings that differ: {varied}.")


def _add_circumstances(runs: Sequence[Run], named: list[str]) -> None:
    repeats = defaultdict(list)
    for run in runs:
        repeats[run.env, run.seed, frozenset(run.settings.items())].append(run)

    def circumstance(run: Run, key: str) -> object:
        value = run.config.get(key)
        return "cuda" if key.endswith("device") and str(value).startswith("cuda:") else value

    swept = [
        key
        for key in CIRCUMSTANCES
        if any(len({circumstance(run, key) for run in same}) > 1 for same in repeats.values())
    ]
    for run in runs:
        run.settings |= {key: circumstance(run, key) for key in swept if key in run.config}
        run.settings |= {key: run.config[key] for key in named if key in run.config}


def _recipes(runs: Sequence[Run]) -> list[Recipe]:
    found: dict[Hashable, Recipe] = {}
    for run in runs:
        found.setdefault((run.env, frozenset(run.settings.items())), Recipe(run.env, run.settings)).runs.append(run)
    return list(found.values())


def _asked_keys(recipe: Recipe, baselines: Baselines) -> set[str]:
    """From the command lines. What came through a file shows as a departure from the defaults and the preset."""
    commands = [typed_keys(str(run.summary.get("command", ""))) for run in recipe.runs]
    typed = {key for keys, _ in commands for key in keys}
    asked = typed | {key for key in recipe.settings if key.rpartition(".")[0] in typed} | {STAGE}
    if any(complete for _, complete in commands) or (baseline := recipe.baseline(baselines)) is None:
        return asked
    expected = baseline.defaults | baseline.preset
    changed = {key for key, value in recipe.settings.items() if key != "preset" and expected.get(key) != value}
    if any(key.endswith("._target_") and key in expected for key in changed):
        changed &= set(expected)  # the rest came with the other part
    return asked | changed


def _values(recipe: Recipe, keys: Iterable[str]) -> Settings:
    """A key of the task is among the settings only if the run trained with another value than it was scored with."""
    return {key: recipe.settings.get(key) for key in keys if key in recipe.settings or not OF_A_TASK.fullmatch(key)}


def _chosen_naming(recipe: Recipe, keys: list[str]) -> Settings:
    """Another tool's runs never join a group of ours."""
    return _values(recipe, [ALGO, *(key for key in keys if key in recipe.settings)] if recipe.runs[0].tool else keys)


def _namings(recipes: list[Recipe]) -> list[Settings]:
    """The algorithm, what was asked for and differs, and whatever more it takes to tell two recipes apart."""
    environments = by_env(recipe for recipe in recipes if not recipe.runs[0].tool).values()
    varied = dict.fromkeys(key for rivals in environments for key in differing_keys(r.settings for r in rivals))
    namings = {r: _values(r, [ALGO, *(key for key in varied if key in r.asked)]) for r in recipes}
    while True:
        namesakes = defaultdict(list)
        for recipe, naming in namings.items():
            namesakes[recipe.env, frozenset(naming.items())].append(recipe)
        if not (clashes := [same for same in namesakes.values() if len(same) > 1]):
            return list(namings.values())
        for same in clashes:
            key = min(differing_keys(recipe.settings for recipe in same), key=_likeliest_cause)
            for recipe in same:
                namings[recipe] |= _values(recipe, [key])


def _likeliest_cause(key: str) -> tuple[bool, ...]:
    return key != "preset", key != "backend", not key.endswith("._target_"), key == "horizon"


def _label(groups: list[Group]) -> None:
    """Long numbers are rounded, unless two groups would then look alike."""
    for digits in (3, 17):
        for group in groups:
            words = [
                short_value(key, value, digits)
                if key == ALGO
                else f"{short_key(key)}={short_value(key, value, digits)}"
                for key, value in sorted(group.naming.items(), key=lambda item: (item[0] != ALGO, item[0] != STAGE))
            ]
            group.label = " ".join(words) or "all runs"
            group.algorithm = words[0] if ALGO in group.naming else "all runs"
        if len({group.label for group in groups}) == len(groups):
            return
