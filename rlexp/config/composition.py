"""Composing a config from groups, a preset, a file and the command line.

Hydra works out which files take part, from the defaults lists. The values are merged here, so that a preset can go
in among the files, a new `_target_` drops the old one's arguments, and an unknown key is named with its file.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException

from rlexp.config import auto, hydra_keys, saved
from rlexp.config.hydra_internals import DefaultsList, create_defaults_list
from rlexp.config.library import Config, Library, read_config
from rlexp.config.merging import NewKeys, apply_override, flatten, merge
from rlexp.config.overrides import parse, written
from rlexp.config.presets import find_preset, preset_values
from rlexp.core.errors import RequestError, suggest

_MAY_NEED_GYMNASIUM = re.compile(r"env(\.(?!n_envs|normalize|vector).*)?|algo|algo\.agent|backend|render|experiment")
_OF_THE_ALGORITHM = re.compile(r"(algo|buffer|preset)\b")
_PRIMARY = "rlexp"
_GROUPS = ("algo", "env", "buffer", "logger", "preset", "experiment")
SEVERAL_AT_ONCE = ("experiment", "logger")


@dataclass(frozen=True)
class Composed:
    config: Config  # with its interpolations still in it
    preset_note: str
    files: list[str]
    hydra: Config  # what is not part of any one run: Hydra's own keys, and `jobs`
    from_preset: frozenset[str] = frozenset()  # the keys that would be different without it
    root: Any = None  # what `out` is for a sweep or a search
    is_numbered: bool = False  # it uses `${hydra:job.num}`
    missing: str | None = None  # what has still to be chosen before it can run
    choice: str = ""  # what algo=auto took, and why

    def resolved(self) -> Self:
        """For a sweep or a search: with the interpolations worked out, and `out` as the folder of all its runs."""
        return replace(self, config=saved.resolve(self.config | {"out": self.root}))


def compose(library: Library, words: Sequence[str], file: Path | None = None, complete: bool = True) -> Composed:
    """With `complete` off, the algorithm and the environment may be missing."""
    overrides = _checked(library, hydra_keys.without_the_other_folder(words, hydra_keys.RUN_DIR))
    values = {} if file is None else hydra_keys.with_jobs(read_config(file))
    if file is not None and "format" in values:
        return _from_saved(library, saved.upgrade(values, file), overrides, file)

    overrides = _with_additions_joined(library, [*_checked(library, _choices_in(values, file)), *overrides])
    algos = [override.value() for override in overrides if override.key_or_group == "algo"]
    if not (algos and auto.is_meant(library, algos[-1])):
        composed = _from_groups(library, overrides, values, file)
    else:
        composed = _from_recipe(library, [o for o in overrides if not _chooses_algo(library, o)], values, file)
    if complete:
        require_chosen(composed.missing)
    return composed


def _from_recipe(library: Library, overrides: list[Override], values: Config, file: Path | None) -> Composed:
    """The choice rests on a draft that has no algorithm, and so cannot yet tell which keys there will be."""
    of_the_task = [override for override in overrides if not _OF_THE_ALGORITHM.match(override.key_or_group)]
    draft = _from_groups(library, of_the_task, values, file, new_keys="add")
    if draft.config["env"]["id"] is None:
        return replace(draft, missing="an environment")
    envs = [str(o.value()) for o in overrides if o.key_or_group == "env" and _is_group(library, o)]
    recipe, why = auto.choose_recipe(library, draft.config, envs[-1] if envs else None)
    with auto.explained(why):
        composed = _from_groups(library, [*_checked(library, recipe), *overrides], values, file)
    return replace(composed, preset_note=f"{composed.preset_note} ({why})", choice=why)


def _chooses_algo(library: Library, override: Override) -> bool:
    return override.key_or_group == "algo" and _is_group(library, override)


def _from_groups(
    library: Library, overrides: list[Override], values: Config, file: Path | None, new_keys: NewKeys = "refuse"
) -> Composed:
    """`new_keys` says what becomes of a key that only an experiment or the file has."""
    defaults = _defaults_list(library, overrides)
    env = defaults.overrides.known_choices.get("env")
    if env and library.file(f"env/{env}") is None and (short := library.short_env_name(env)):
        defaults, env = _defaults_list(library, [*overrides, *parse([f"env={short}"])]), short
    algo = defaults.overrides.known_choices.get("algo")
    has_env = env or "id" in values.get("env", {}) or any(o.key_or_group == "env.id" for o in overrides)
    missing = None if algo and has_env else "an environment" if algo else "an algorithm"

    paths = [str(default.config_path) for default in defaults.defaults]
    layers = [
        (path, hydra_keys.with_jobs(library.load(path, default.package)))
        for path, default in zip(paths, defaults.defaults, strict=True)
    ]
    own_keys = {path.removeprefix("algo/"): layer.pop("own_keys") for path, layer in layers if "own_keys" in layer}
    first_late = next((i for i, path in enumerate(paths) if path.startswith("experiment/")), len(paths))
    late = [(str(library.file(path)), layer) for path, layer in layers[first_late:]] + [(str(file), values)]
    lineage = [path.removeprefix("algo/") for path in reversed(paths) if re.fullmatch("algo/[^/]+", path)]
    lineage = list(dict.fromkeys([algo, *lineage])) if algo else []

    def build(preset: str | None) -> Config:
        config: Config = {"hydra": {}}
        for _, layer in layers[:first_late]:
            merge(config, layer, "add")
        if algo:
            config["algo"] = {"name": algo, "parents": lineage[1:]} | config["algo"] | {"name": algo}
        config["env"]["id"] = config["env"]["id"] or env
        config["preset"] = defaults.overrides.known_choices.get("preset") or "none"
        if preset:  # one of ours may have keys for a part that was swapped out, such as another head's
            settings = preset_values(library, preset, lineage, own_keys)
            merge(config, settings, "skip" if library.is_built_in(preset) else "refuse", f" in {library.file(preset)}")
        for origin, layer in late:
            merge(config, layer, new_keys, f" in {origin}")
        for override in defaults.config_overrides:
            apply_override(config, override)
        _require_mappings(config)
        return config

    draft = build(None)
    asked = [str(o.value()) for o in overrides if o.key_or_group == "preset" and o.value()]
    kind = asked[-1] if asked else str(draft["preset"])
    preset, note = find_preset(library, kind, lineage, env, draft["env"])
    config = (build(preset) if preset else draft) | {"preset": kind}
    files = [*paths[:first_late], *([preset] if preset else []), *paths[first_late:]]
    without = dict(flatten(draft))
    from_preset = frozenset(key for key, value in flatten(config) if without.get(key) != value and key != "preset")
    composed = _composed(config, note, [str(library.file(path)) for path in files], defaults.overrides.known_choices)
    return replace(composed, from_preset=from_preset, missing=missing)


def require_chosen(missing: str | None) -> None:
    if missing:
        raise RequestError(f"Choose {missing}, as in `rlexp algo=sac env=Pendulum`. `rlexp list` shows the choices.")


def _from_saved(library: Library, values: Config, overrides: list[Override], file: Path) -> Composed:
    """A saved config is complete, so no group or preset is consulted unless the command line names it."""
    config: Config = library.load(_PRIMARY) | {"hydra": {}}
    merge(config, values, "add")
    if isinstance(config["algo"], dict) and isinstance(values.get("algo"), dict):  # in the file's own order
        config["algo"] = {key: config["algo"][key] for key in values["algo"] | config["algo"]}
    may_need_gymnasium = any(_MAY_NEED_GYMNASIUM.fullmatch(override.key_or_group) for override in overrides)
    if may_need_gymnasium and isinstance(config["env"], dict) and config["env"]["vector"] == "tensor":
        config["env"]["vector"] = "auto"
    for override in sorted(overrides, key=lambda override: not _is_group(library, override)):
        if not _is_group(library, override):
            apply_override(config, override)
            continue
        group, choice = override.key_or_group, None if override.is_delete() else override.value()
        if group in ("algo", "preset"):
            raise RequestError(
                f"{file} fixes its {group}, so {override.input_line} cannot apply. Start from algo= and env=."
            )
        kept = config["logger"] if group == "logger" and _is_addition(override) else {}
        swap_group(library, config, group, _listed(choice))
        if kept:
            config["logger"] |= kept
    _require_mappings(config)
    return _composed(config, f"settings from {file}", [str(file)], {})


def swap_group(library: Library, config: Config, group: str, choices: list[Any]) -> None:
    kept = {key: value for key, value in config.get("buffer", {}).items() if key in ("capacity", "n_step", "device")}
    if group in ("logger", "buffer"):
        config[group] = {}
    elif group == "hydra/launcher":
        config["hydra"].pop("launcher", None)
    for choice in choices:
        if group == "env" and library.file(f"env/{choice}") is None:
            config["env"]["id"] = choice
            continue
        for default in _defaults_list(library, [], f"{group}/{choice}").defaults:
            merge(config, hydra_keys.with_jobs(library.load(str(default.config_path), default.package)), "add")
    if group == "buffer":
        merge(config["buffer"], kept, "skip")


def _is_group(library: Library, override: Override) -> bool:
    is_mapping = not override.is_sweep_override() and isinstance(override.value(), dict)
    return not is_mapping and library.repository.group_exists(override.key_or_group)


def _composed(config: Config, note: str, files: list[str], choices: Mapping[str, Any]) -> Composed:
    """Takes Hydra's own keys out of the config."""
    hydra_keys.require_known(config["hydra"])
    is_numbered = "job.num" in hydra_keys.references(config)
    config = hydra_keys.interpolated(config, choices)
    hydra, out = config.pop("hydra") | {"jobs": config.pop("jobs", 1)}, config.get("out")
    run_dir, sweep_dir = ((hydra.get(kind) or {}).get("dir") if out is None else out for kind in ("run", "sweep"))
    if hydra_keys.OUTPUT_DIR in f"{run_dir}{sweep_dir}":
        raise RequestError(f"The output folder cannot be named after {hydra_keys.OUTPUT_DIR}, which is itself.")
    config |= {} if run_dir is None else {"out": run_dir}
    return Composed(config, note, files, hydra, root=sweep_dir, is_numbered=is_numbered)


def _checked(library: Library, words: Sequence[str]) -> list[Override]:
    overrides = parse(words)
    for override in overrides:
        _check_choice(library, override)
    return overrides


def _is_addition(override: Override) -> bool:
    return (override.is_add() or override.is_force_add()) and override.value() is not None


def _listed(choice: Any) -> list[Any]:
    return choice if isinstance(choice, list) else [choice] if choice else []


def _with_additions_joined(library: Library, overrides: list[Override]) -> list[Override]:
    """`+logger=wandb` adds to the loggers that are chosen already, whether by an override or by an experiment."""
    for group in SEVERAL_AT_ONCE:
        own = [override for override in overrides if override.key_or_group == group and _is_group(library, override)]
        if additions := list(takewhile(_is_addition, reversed(own)))[::-1]:
            overrides = [override for override in overrides if not any(override is added for added in additions)]
            chosen = [
                str(default.config_path).removeprefix(f"{group}/")
                for default in _defaults_list(library, overrides).defaults
                if str(default.config_path).startswith(f"{group}/") and not str(default.parent).startswith(f"{group}/")
            ]
            chosen += [choice for added in additions for choice in _listed(added.value())]
            overrides += parse([f"{group}={written(list(dict.fromkeys(chosen)))}"])
    return overrides


def _check_choice(library: Library, override: Override) -> None:
    key = override.key_or_group
    value = None if override.is_delete() else override.value()
    if (
        library.repository.group_exists(as_group := key.replace(".", "/"))
        and as_group != key
        and isinstance(value, str)
    ):
        raise RequestError(f"{key} is a part, which is chosen with a slash: {as_group}={value}.")
    if key in hydra_keys.OTHER_GROUPS or (key == "hydra/sweeper" and value not in (None, "basic")):
        raise hydra_keys.not_offered(key)
    if "/" in key and not library.repository.group_exists(key):
        groups = ["hydra/launcher", *(f"algo/{name}" for name in library.subgroups("algo"))]
        raise RequestError(f"There is no group {key}.{suggest(key, groups)} Keys are written with dots.")
    if not _is_group(library, override) or value is None:
        return
    if isinstance(value, list) and key not in SEVERAL_AT_ONCE:
        raise RequestError(f"{key} takes one choice. To try several, sweep: -m {key}={','.join(map(str, value))}")
    for choice in value if isinstance(value, list) else [value]:
        if not isinstance(choice, str) or not choice or ".." in choice or choice.startswith("/") or "${" in choice:
            raise RequestError(f"{key}={choice} is not a name. `rlexp list` shows the choices.")
        if (
            key not in ("env", "preset")
            and choice not in (options := auto.choices_of(library, key))
            and library.file(f"{key}/{choice}") is None
        ):
            raise RequestError(
                f"There is no {key}={choice}.{suggest(choice, options)} The choices are: {', '.join(options)}."
            )


def _choices_in(values: Config, file: Path | None) -> list[str]:
    """Take the group choices out of a hand-written file: `algo: sac`, or entries of a defaults list."""
    choices = {group: values.pop(group) for group in _GROUPS if isinstance(values.get(group), str | list)}
    entries = values.pop("defaults", None) or []
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict):
            for key, choice in entry.items():
                group = str(key).split()[-1].lstrip("/")
                adds = group in SEVERAL_AT_ONCE and group in choices and not str(key).startswith("override ")
                choices[group] = [*_listed(choices[group]), *_listed(choice)] if adds else choice
        elif entry not in ("_self_", _PRIMARY, f"/{_PRIMARY}"):
            raise RequestError(
                f"The defaults list of {file} may only choose groups, as in `- algo: sac`, unlike {entry}."
            )
    if isinstance(values.get("algo"), dict) and "name" in values["algo"]:
        choices["algo"] = values["algo"].pop("name")
    return [f"{group}={written(_as_text(choice))}" for group, choice in choices.items() if choice is not None]


def _as_text(choice: Any) -> Any:
    return [str(each) for each in choice] if isinstance(choice, list) else str(choice)


def _defaults_list(library: Library, overrides: list[Override], primary: str = _PRIMARY) -> DefaultsList:
    # Every group is in the primary list already, so `+logger=wandb` means `logger=wandb`, and null means none.
    spelled = []
    for override in overrides:
        key = override.key_or_group
        if _is_group(library, override):
            _check_choice(library, override)
            chosen = "[]" if override.is_delete() or override.value() is None else override.get_value_element_as_str()
            override = parse([f"{key}={chosen}"])[0]
        spelled.append(override)
    try:
        with warnings.catch_warnings():  # a group's file, read as the primary one, still wins over its defaults
            warnings.filterwarnings("ignore", ".*Defaults list is missing `_self_`")
            return create_defaults_list(library.repository, primary, spelled, prepend_hydra=False, skip_missing=False)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        hint = f" {hydra_keys.USE_SEARCH}" if group == "hydra/sweeper" else suggest(name, library.options(group))
        raise RequestError(f"{str(error).splitlines()[0]}.{hint}") from error
    except (HydraException, ValueError) as error:
        raise RequestError(" ".join(str(error).splitlines()[:2])) from error
    except RecursionError:
        raise RequestError(
            "A config file names itself in its defaults list. Give a variant a name of its own."
        ) from None


def _require_mappings(config: Config) -> None:
    for key in ("algo", "buffer", "env", "eval", "logger"):
        if not isinstance(config.get(key), dict):
            raise RequestError(
                f"{key} must hold keys, and is {config.get(key)!r}. "
                f"In an experiment file, choose a group in its defaults list: `- override /{key}: …`."
            )
    if "id" not in config["env"]:
        raise RequestError("env.id cannot be removed. Choose an environment with env=.")
