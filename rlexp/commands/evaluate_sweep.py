"""Playing each of many policies on each of many variants of an environment."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.commands.evaluate import Options, evaluate, policy_choice, policy_in
from rlexp.commands.jobs import Origin, folder_name, label_of
from rlexp.commands.luggage import Luggage, unpacked
from rlexp.config.overrides import is_about_launching, quoted, values_of
from rlexp.config.playing import playing_options, playing_variants, run_folder_of
from rlexp.config.request import Request
from rlexp.config.sweep_values import MOST_JOBS
from rlexp.core import own_code
from rlexp.core.errors import RequestError, RlexpError, some
from rlexp.core.files import write_json
from rlexp.run import folder as files
from rlexp.run.code import edited_since
from rlexp.run.policy_file import PolicyFile
from rlexp.study.code_watch import hashes_in
from rlexp.study.dispatch import Dispatcher
from rlexp.study.evaluations import FILE_NAME, FORMAT, as_a_summary, read_evaluation
from rlexp.study.launchers import Task
from rlexp.study.overview import survey
from rlexp.study.progress_display import ProgressDisplay
from rlexp.study.saved_settings import read_settings

if TYPE_CHECKING:
    import pandas as pd

_OF_A_VARIANT = re.compile(r"[+~]*(env[.=]|(policy|deterministic|max_episode_steps)=)")
"""These name a result's folder even with one value, so that a later command can add another."""


@dataclass(frozen=True)
class Match:
    """One policy on one variant."""

    folder: Path
    source: Path  # a run, or a policy file
    variant: list[str]  # the words that set it apart
    words: list[str]
    seeds: list[int]
    obstacle: str | None  # why the run has no policy to play
    mean_reward: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Evaluations:
    """It stands for its folder."""

    folder: Path
    matches: list[Match]

    @property
    def failed(self) -> list[Match]:
        return [match for match in self.matches if match.mean_reward is None]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each policy on each variant."""
        import pandas as pd

        def row(match: Match) -> dict[str, Any]:
            record = read_evaluation(match.folder) or {}
            scores = {key: value for key, value in record.items() if key not in ("about", "format")}
            about = record.get("about", {})
            known = {"algo": about.get("training", {}).get("config", {}).get("algo", {}).get("name")}
            known |= {"training_seed": about.get("training_seed"), "env": about.get("env", {}).get("id")}
            return {"run": match.source} | known | values_of(match.variant) | scores | {"error": match.error}

        return pd.DataFrame(map(row, self.matches))

    def __fspath__(self) -> str:
        return str(self.folder)


def asks_for_many(places: Sequence[str], request: Request) -> bool:
    words, place = request.words, Path(places[0]).expanduser()
    has_lists = playing_variants(request)[1]
    return len(places) > 1 or bool(has_lists) or any(map(is_about_launching, words)) or holds_many(place)


def holds_many(place: Path) -> bool:
    is_one = not place.is_dir() or any((place / name).exists() for name in (files.CONFIG, files.FINAL_POLICY))
    return not is_one and bool(survey([place]).entries)


def evaluate_sweep(places: Sequence[str], request: Request) -> Evaluations:
    """Results that the folder holds already are kept, so the same command continues after a stop."""
    launching = replace(request, words=list(filter(is_about_launching, request.words)))
    origin = Origin.of(request, launching.compose(complete=False))
    given = values_of(word for word in request.words if word.startswith("out="))
    root = files.chosen_or_new(given.get("out"), "eval")
    files.refuse_if_taken(root, "Choose another out: evaluations need a folder of their own.")
    words = [word for word in request.words if not (is_about_launching(word) or word.startswith(("out=", "resume=")))]
    matches = _matches(root, _sources(places), replace(request, words=words))
    _require_a_sound_one(matches, origin.config_dirs)
    done = {match.folder: score for match in matches if (score := _earlier_score(match)) is not None}
    errors: dict[Path, str | None] = {}
    tasks = {_task(root, match, origin): match.folder for match in matches if match.folder not in done}

    with origin.launching(root, tasks) as launcher, files.claimed(root):
        kept = f", of which {len(done)} are there already" if done else ""
        print(f"{len(matches)} evaluations in {root}{kept}", flush=True)
        display = ProgressDisplay(len(tasks), "evaluations")
        again = request.command + ("" if "out" in given else f" {shlex.quote(f'out={root}')}")
        with Dispatcher(launcher, root, display, as_a_summary, again) as dispatcher:
            dispatcher.submit(tasks)
            while dispatcher.load:
                for task, status, error, score in dispatcher.step():
                    display.done, errors[tasks[task]] = display.done + 1, error
                    done |= {} if score is None else {tasks[task]: score}
                    text = f"{status}: {error}" if error else status if score is None else f"mean return {score:,.1f}"
                    display.say(f"[{display.done}/{len(tasks)}] {task.name} {text}", error=bool(error))
    return Evaluations(root, [replace(m, mean_reward=done.get(m.folder), error=errors.get(m.folder)) for m in matches])


def _sources(places: Sequence[str]) -> dict[Path, str | None]:
    """Each run or policy file, with what keeps it from being played. A search's pruned trials are left out."""
    sources: dict[Path, str | None] = {}
    for word in places:
        if not holds_many(place := Path(word).expanduser()):
            sources[place if place.is_file() else files.find_run(word, also=files.FINAL_POLICY)] = None
            continue
        for entry in survey([place]).entries:
            if entry.status != "pruned":
                sources[entry.folder] = None if entry.status == "finished" else entry.status
    return dict({path.resolve(): (path, obstacle) for path, obstacle in sources.items()}.values())


def _matches(root: Path, sources: dict[Path, str | None], request: Request) -> list[Match]:
    values, listed = playing_variants(request)
    of_seeds = next((each for each in values if each[0].startswith("seed=")), ["seed=0"])
    seeds, values = [values_of([word])["seed"] for word in of_seeds], [each for each in values if each is not of_seeds]
    if wrong := [seed for seed in seeds if type(seed) is not int or seed < 0]:
        raise RequestError(f"seed must be a whole number from 0, not {wrong[0]}.")
    if next(islice(product(sources, *values), MOST_JOBS, None), None) is not None:
        raise RequestError(f"That is more than {MOST_JOBS:,} evaluations, which is the limit. Split it.")
    home, matches = os.path.commonpath([path.resolve().parent for path in sources]), []
    for (source, obstacle), variant in product(sources.items(), list(product(*values))):
        name = folder_name("_".join(source.resolve().relative_to(home).parts))
        varied = [word for word in variant if word in listed or _OF_A_VARIANT.match(word)]
        label = folder_name(label_of(word.replace("env.kwargs.", "", 1) for word in varied)) or "as-trained"
        matches.append(Match(root / name / label, source, varied, list(variant), seeds, obstacle))
    return matches


def _require_a_sound_one(matches: list[Match], config_dirs: list[str]) -> None:
    """One policy may fail, but a variant that fits none is reported before anything is written."""
    variants: dict[tuple[str, ...], list[Match]] = {}
    for match in matches:
        variants.setdefault(tuple(match.words), []).append(match)
    for alike in variants.values():
        errors = []
        for match in sorted(alike, key=lambda match: match.obstacle is not None):
            try:
                about = PolicyFile.read(path := _policy(match)).about
                options = playing_options(Options, about, path, policy_choice(match.words)[1], config_dirs)
                if options.render or isinstance(options.video, str):
                    raise RequestError("Many evaluations take no render or video=FILE. video=true records each.")
                options.env.make().close()
                break
            except RequestError as error:
                errors.append(error)
        else:
            raise errors[0]


def _policy(match: Match) -> Path:
    if match.obstacle:
        raise RequestError(f"{match.source} is {match.obstacle}. Finish it with `rlexp resume`, and evaluate again.")
    return policy_in(match.source, policy_choice(match.words)[0])


def _identity(match: Match) -> dict[str, Any]:
    digest = hashlib.sha256(_policy(match).read_bytes()).hexdigest()
    return {"policy_sha256": digest, "overrides": sorted(match.words), "seeds": match.seeds}


def _earlier_score(match: Match) -> float | None:
    if (record := read_evaluation(match.folder)) is None:
        files.refuse_if_present(match.folder / FILE_NAME)
    if record is None or "mean_reward" not in record:
        return None
    about = record["about"]
    changed = [key.removesuffix("_sha256") for key, value in _identity(match).items() if about.get(key) != value]
    if changed := changed + edited_since(about.get("code", {})):
        raise RequestError(
            f"{match.folder} holds an evaluation that differs in {some(changed)}, and nothing was changed. "
            "Choose another out."
        )
    return float(record["mean_reward"])


def _task(root: Path, match: Match, origin: Origin) -> Task:
    whole = replace(match, folder=match.folder.absolute(), source=match.source.absolute())
    work = partial(_play, whole, origin.config_dirs, Luggage())
    return Task(
        match.folder.relative_to(root).as_posix(), whole.folder, Path(origin.working_folder), 0, work, match.words
    )


def _play(match: Match, config_dirs: list[str], luggage: Luggage | bytes) -> None:
    """A failure is written down too, so that a report knows which group lacks a seed."""
    film = f"video={quoted(str(match.folder / 'episode.mp4'))}"
    words = [film if word.lower() == "video=true" else word for word in match.words]
    (match.folder / "episode.mp4").unlink(missing_ok=True)
    about: dict[str, Any] = {"overrides": sorted(match.words), "training": _training(match.source)}
    try:
        about |= _identity(match)
        with unpacked(luggage):
            done = evaluate(str(match.source), words, config_dirs, match.seeds)
    except Exception as error:
        with suppress(RlexpError, KeyError), unpacked(luggage):
            saved = PolicyFile.read(path := policy_in(match.source, None))
            about["env"] = asdict(playing_options(Options, saved.about, path, policy_choice(words)[1], config_dirs).env)
        reason = str(error) if isinstance(error, RlexpError) else repr(error)
        write_json(match.folder / FILE_NAME, {"format": FORMAT, "error": reason, "about": about})
        raise
    code = {source.name: [source.sha256] for source in own_code.loaded()}
    write_json(match.folder / FILE_NAME, done.record(**about, code=code))


def _training(source: Path) -> dict[str, Any]:
    """All that a report needs of the run, which may be gone by then. A lone policy file stands for its own seed."""
    run = source if source.is_dir() else run_folder_of(source)
    with suppress(RequestError):
        if run is not None and (source.is_dir() or source.name == files.FINAL_POLICY):
            command = (files.read_summary(run) or {}).get("command")
            return {"run": str(run), "config": read_settings(run), "command": command, "code": hashes_in(run)}
    with suppress(RequestError):
        about = PolicyFile.read(source).about
        return {"config": {"algo": about["algo"], "env": about["env"], "seed": str(source)}}
    return {}
