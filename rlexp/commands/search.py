"""`rlexp search`: its request, its record in `search.json`, and its result in `best.yaml`."""

import hashlib
import json
import secrets
import sys
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rlexp.commands.jobs import Origin, pair_name, require_a_sound_one, wandb_group
from rlexp.config.construct import Keys
from rlexp.config.hydra_keys import SWEEP_DIR, without_the_other_folder
from rlexp.config.library import Config
from rlexp.config.merging import overridden
from rlexp.config.overrides import is_about_launching, values_of
from rlexp.config.request import Request
from rlexp.config.saved import config_text, resolve
from rlexp.config.search_space import fixed_words, search_space
from rlexp.core.errors import RequestError
from rlexp.core.files import require_format, write_json, write_text
from rlexp.run import folder as files
from rlexp.run.labels import LABELS
from rlexp.study.launchers import Task
from rlexp.study.search.search import Search, Settings
from rlexp.study.search.space import Dimension

BEST = "best.yaml"
FORMAT = 1
_MAY_CHANGE = ("search.trials=", "search.confirm_seeds=", "search.prune=")
_NOT_COMPARED = ("device", "threads", "logger", "seed", *LABELS)
_USERS_OWN = ("kwargs", "optimizer_kwargs", "encoder", "info_keys")
"""Mappings to which no release adds a key."""
_NOW_AUTO = (("env", "vector"), ("eval", "n_envs"))
"""Keys that had a fixed default in an earlier release."""


@dataclass(frozen=True)
class SearchResult:
    """It stands for its folder."""

    folder: Path
    best: dict[str, Any]  # the winner's value for each key that was searched
    score: float
    config: Path  # `best.yaml`
    confirmation: dict[str, list[float | None]]  # the scores of `best` and `start` on fresh seeds

    @classmethod
    def of(cls, root: Path, record: Config) -> "SearchResult":
        best = record["best"]
        return cls(root, values_of(best["overrides"]), best["score"], root / BEST, record["confirmation"])

    def __fspath__(self) -> str:
        return str(self.folder)


def search(request: Request) -> tuple[Path, Config]:
    """Returns its folder, and its record as `search.json` holds it."""
    return _run(*_lay_out(request))


def checked_search(request: Request) -> tuple[Path, Origin, Settings, list[str]]:
    """For a dry run: its folder, origin and settings, and the overrides of its starting values."""
    root, record, origin = _lay_out(request)
    _require_a_sound_space(record, origin)
    return root, origin, _settings(record), record["overrides"]


def _lay_out(request: Request) -> tuple[Path, Config, Origin]:
    own = [word for word in request.words if word.lstrip("+").startswith("search.")]
    others = [word for word in request.words if word not in own]
    request = replace(request, words=without_the_other_folder(others, SWEEP_DIR))
    fixed = fixed_words(request)
    composed = replace(request, words=fixed).compose()
    if composed.is_numbered:
        raise RequestError("A search has no ${hydra:job.num}. For a path, use ${hydra:runtime.output_dir}.")
    config, values = composed.resolved().config, overridden(request.library.load("base/search"), own)
    space = search_space(request, _settings(values).space, config)
    if not config["test"].get("episodes"):
        raise RequestError("A trial's score is its runs' final test, so test.episodes cannot be 0.")
    # The starting values are kept whole, so that a preset which changes later cannot change a search half done.
    start = config | {"out": None, "resume": "never"}
    record = {"search": values["search"], "start": start, "owner": secrets.token_hex(8)}
    record["space"] = {key: asdict(dimension) for key, dimension in space.items()}
    origin = Origin.of(request, composed)
    not_of_a_trial = ("out=", "resume=")
    record["overrides"] = [word for word in fixed if not (is_about_launching(word) or word.startswith(not_of_a_trial))]
    root = files.chosen_or_new(config["out"], f"search_{pair_name(config)}")
    if config["resume"] == "auto" and (root / files.SEARCH).exists():
        earlier = _read(root)
        if _fingerprint(earlier) != _fingerprint(record) and _is_repeated(earlier, record | asdict(origin)):
            # A later release has more keys. Whether the files give the same values is checked as for any resume.
            start = earlier["start"] | {key: record["start"][key] for key in _NOT_COMPARED}
            record |= {"start": start, "overrides": earlier["overrides"]}
        if _fingerprint(earlier) != _fingerprint(record):
            raise RequestError(f"{root} holds a different search, which resume=auto leaves alone. Choose another out.")
        record["owner"] = earlier["owner"]
    else:
        files.refuse_if_taken(root)
    return root, record, origin


def resume_search(root: Path, request: Request) -> tuple[Path, Config]:
    record = _read(root)
    changes = [word for word in request.words if not is_about_launching(word)]
    if refused := [word for word in changes if not word.startswith(_MAY_CHANGE)]:
        raise RequestError(f"A resumed search cannot take {refused[0]}. It takes {' '.join(_MAY_CHANGE)} and jobs=.")
    return _run(root, record | overridden({"search": record["search"]}, changes), Origin.read(record, request))


def _run(root: Path, record: Config, origin: Origin) -> tuple[Path, Config]:
    settings, start = _settings(record), record["start"]
    space = _space(record)

    def make_task(name: str, words: list[str]) -> Task:
        config = start | values_of(words)
        group = wandb_group(start, files.slug(name.rpartition("/")[0]))
        return origin.task(root, name, [*record["overrides"], *_former_defaults(record), *words, *group], config, [])

    study = Search(settings, space, root, record["owner"], make_task, f"{start['eval']['prefix']}/mean_reward")
    opening = (settings.name or pair_name(start), start["seed"], _fingerprint(record))
    with origin.launching(root) as launcher:
        origin = origin.as_it_began(lambda each: _starts_with(record["overrides"], record, each))
        record = record | {"overrides": _overrides_of_its_start(root, record, origin)}
        _require_a_sound_space(record, origin)
        if settings.storage:
            study.connect(*opening)
        with files.claimed(root):
            record = {"format": FORMAT} | record | asdict(origin)
            write_json(root / files.SEARCH, record)
            if not settings.storage:
                study.connect(*opening)
            print(f"{settings.trials} trials of {settings.seeds} seeds in {root}, over {', '.join(space)}", flush=True)
            study.explore(launcher)
            number, score, words = study.winner()
            write_text(root / BEST, config_text(_config_with(record, origin, words)))
            record |= {"trials": study.counts(), "best": {"trial": number, "score": score, "overrides": words}}
            write_json(root / files.SEARCH, record | {"confirmation": None})
            record["confirmation"] = study.confirm(launcher)
            write_json(root / files.SEARCH, record)
    return root, record


def _space(record: Config) -> dict[str, Dimension]:
    return {key: Dimension(**fields | {"choices": tuple(fields["choices"])}) for key, fields in record["space"].items()}


def _config_with(record: Config, origin: Origin, words: list[str]) -> Config:
    return resolve(origin.request([*record["overrides"], *_former_defaults(record), *words]).compose().config)


def _require_a_sound_space(record: Config, origin: Origin) -> None:
    require_a_sound_one([lambda: _config_with(record, origin, []) | {"out": None, "resume": "never"}])
    for key, dimension in _space(record).items():
        require_a_sound_one(partial(_config_with, record, origin, [f"{key}={value}"]) for value in dimension.extremes())


def _is_repeated(earlier: Config, record: Config) -> bool:
    """Whether both have the same command. `_overrides_of_its_start` may have taken a `+` from the earlier."""
    first, second = ([word.lstrip("+") for word in each.get("overrides", [])] for each in (earlier, record))
    return first == second and earlier.get("file") == record["file"]


def _overrides_of_its_start(root: Path, record: Config, origin: Origin) -> list[str]:
    """In a search from an earlier release, `+experiment=` replaced the experiments before it, and must still do so."""
    typed = list(record["overrides"])
    replacing = [word.lstrip("+") if word.lstrip("+").startswith("experiment=") else word for word in typed]
    for words in (typed, replacing):
        if _starts_with(words, record, origin):
            if words != typed:
                print(
                    f"Warning: {root} began with only the last of its experiments, and goes on so. "
                    "To apply them all, start a new search.",
                    file=sys.stderr,
                )
            return words
    raise RequestError(f"The config files have changed since {root} began, so it cannot go on. Put them back.")


def _starts_with(words: list[str], record: Config, origin: Origin) -> bool:
    present = _config_with(record | {"overrides": words}, origin, []) | {"out": None, "resume": "never"}
    return _fingerprint(record | {"start": _keys_of(record["start"], present)}) == _fingerprint(record)


def _former_defaults(record: Config) -> list[str]:
    start = record["start"]
    return [f"{group}.{key}={start[group][key]}" for group, key in _NOW_AUTO if start[group][key] != "auto"]


def _keys_of(saved: Any, present: Any) -> Any:
    """`present` without the keys that a later release has added."""
    if not (isinstance(saved, dict) and isinstance(present, dict)):
        return present
    return {
        key: value if key in _USERS_OWN else _keys_of(saved[key], value)
        for key, value in present.items()
        if key in saved
    }


def _settings(record: Config) -> Settings:
    """Interpolations stay in the record, so a password given as `${oc.env:…}` is never written."""
    config = resolve({"search": record["search"]})
    return Keys(config, "search", config["search"]).build(Settings)


def _fingerprint(record: Config) -> str:
    """Of all that makes two trials' scores comparable."""
    start = {key: value for key, value in record["start"].items() if key not in _NOT_COMPARED}
    seeds = [record["search"][key] for key in ("seeds", "first_seed")]
    return hashlib.sha256(json.dumps([start, record["space"], seeds], sort_keys=True).encode()).hexdigest()


def _read(root: Path) -> Config:
    path = root / files.SEARCH
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        require_format(path, record["format"], FORMAT)
        _fingerprint(record)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise RequestError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    return dict(record)
