"""Starting and resuming a sweep."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import count, islice, product
from pathlib import Path
from typing import NamedTuple

from rlexp.commands.jobs import Origin, folder_name, label_of, require_a_sound_one, wandb_group
from rlexp.config.composition import Composed
from rlexp.config.earlier import repeats
from rlexp.config.hydra_keys import JOB_NUMBER, SWEEP_DIR, without_the_other_folder
from rlexp.config.library import Config, read_config
from rlexp.config.merging import flatten
from rlexp.config.overrides import is_about_launching, values_of
from rlexp.config.request import Request
from rlexp.config.saved import resolve
from rlexp.config.sweep_values import MOST_JOBS, sweep_values
from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.run import folder as files
from rlexp.study.launchers import Task
from rlexp.study.sweep import Job, Sweep


@dataclass(frozen=True)
class SweepResult:
    """It stands for its folder."""

    folder: Path
    jobs: list[Job]

    @property
    def failed(self) -> list[Job]:
        return [job for job in self.jobs if job.status != "finished"]

    def __fspath__(self) -> str:
        return str(self.folder)


class Layout(NamedTuple):
    """A sweep before it starts."""

    root: Path
    origin: Origin
    jobs: dict[str, Job]  # by folder
    configs: dict[str, Config]  # each job's, but for its seed; empty if it cannot be composed
    variants: list[Composed]


def sweep(request: Request) -> SweepResult:
    root, origin, jobs, configs, variants = lay_out(request)
    tasks = {name: origin.task(root, name, job.overrides, configs[name], None) for name, job in jobs.items()}
    _refuse_to_extend_cleaned_runs(tasks.values())
    with origin.launching(root, tasks.values()) as launcher:
        require_a_sound_one(variant.config.copy for variant in variants)
        with files.claimed(root):
            earlier = {job.folder: job for job in _earlier_jobs(root, variants[0].config)}
            record = Sweep(asdict(origin), list((earlier | jobs).values()))
            print(f"{len(jobs)} runs in {root}, {min(len(jobs), launcher.parallelism or launcher.slots)} at once")
            point_out_presets(variants)
            ended = record.run(root, tasks, launcher)
    print(f"To compare them: rlexp report {shlex.quote(str(root))}")
    return SweepResult(root, ended)


def lay_out(request: Request) -> Layout:
    request = replace(request, words=without_the_other_folder(request.words, SWEEP_DIR))
    values, swept, shared = sweep_values(request)
    variants = _variants(request, values, shared)
    sound = [variant for variant in variants.values() if isinstance(variant, Composed)]
    config, origin = sound[0].config, Origin.of(request, sound[0])
    root = files.chosen_or_new(config["out"], "sweep")
    earlier = _earlier_jobs(root, config)
    if (began := _as_it_began(origin, root, earlier)).config_dirs != origin.config_dirs:
        return lay_out(replace(request, library=began.request([]).library))
    is_numbered = any(variant.is_numbered for variant in sound)
    numbers = _numbers(values, swept, earlier) if is_numbered else {}
    jobs, configs = {}, {}
    for words, variant in variants.items():
        label = label_of(word for word in words if word in swept)
        for given in [[seed] for seed in values.get("seed", [])] or [[]]:
            own, number = {} if isinstance(variant, RequestError) else variant.config, []
            if is_numbered and own:
                number = [f"{JOB_NUMBER}={numbers[frozenset([*words, *given])]}"]
                own = resolve(replace(request, words=[*words, *given, *number]).compose().config)
            seed = given[0] if given and not number else f"seed={(own or config)['seed']}"
            name = folder_name(f"{label}_{seed.replace('=', '-')}".lstrip("_"))
            jobs[name] = Job(name, [*words, seed, *number, *(wandb_group(own, folder_name(label)) if own else [])])
            configs[name] = own
    return Layout(root, origin, jobs, configs, sound)


def _as_it_began(origin: Origin, root: Path, jobs: list[Job]) -> Origin:
    begun = [job for job in jobs if (root / job.folder / files.CONFIG).exists()]
    variants = {tuple(word for word in job.overrides if not word.startswith("seed=")): job for job in begun}.values()
    return origin.as_it_began(lambda each: all(repeats(each.request(j.overrides), root / j.folder) for j in variants))


def _earlier_jobs(root: Path, config: Config) -> list[Job]:
    if config["resume"] == "auto" and (root / files.SWEEP).exists():
        return Sweep.read(root).jobs
    files.refuse_if_taken(root)
    return []


def resume_sweep(root: Path, request: Request) -> list[Job]:
    """Finished runs are skipped, stopped ones go on, and the others start."""
    record = Sweep.read(root)
    changes = [word for word in request.words if not is_about_launching(word)]
    origin, asked = _as_it_began(Origin.read(record.origin, request), root, record.jobs), values_of(changes)
    tasks, record.origin = {}, asdict(origin)
    for job in record.jobs:
        summary = files.read_summary(root / job.folder)
        if summary and summary["status"] == "finished" and not changes:
            job.status, job.error, job.test_return_mean = "finished", None, summary.get("test_return_mean")
            continue
        live.require(config := _config_of(root, job, origin) | asked)
        tasks[job.folder] = origin.task(root, job.folder, job.overrides, config, changes)
    _refuse_to_extend_cleaned_runs(tasks.values())
    with origin.launching(root, tasks.values()) as launcher, files.claimed(root):
        record.run(root, tasks, launcher)
    return record.jobs


def _refuse_to_extend_cleaned_runs(tasks: Iterable[Task]) -> None:
    """Each would fail, and the sweep would then record a finished run as failed."""
    for task in tasks:
        summary = files.read_summary(task.folder) or {}
        asks_for_more = summary.get("status") == "finished" and task.steps > summary["steps"]
        if (
            asks_for_more
            and summary.get("stopped_by") == "steps"
            and not any(task.folder.glob("checkpoints/*.safetensors"))
        ):
            raise RequestError(
                f"{task.name} has no checkpoint to extend, and nothing was changed. Start a new sweep with the larger "
                "steps, or a run from its policy with init_from=."
            )


def _config_of(root: Path, job: Job, origin: Origin) -> Config:
    try:
        saved = root / job.folder / files.CONFIG
        return read_config(saved) if saved.exists() else origin.request(job.overrides).compose().config
    except RequestError:  # which the job will report
        return {}


def _numbers(values: dict[str, list[str]], swept: set[str], earlier: list[Job]) -> dict[frozenset[str], int]:
    """Each job's `hydra.job.num`, by its overrides. They count in Hydra's order, but a job keeps the one it has."""
    taken = {
        int(word.partition("=")[2]): set(job.overrides)
        for job in earlier
        for word in job.overrides
        if word.startswith(f"{JOB_NUMBER}=")
    }
    unused, numbers = count(max(taken, default=-1) + 1), {}
    for words in map(frozenset, product(*values.values())):
        telling = {word for word in words if word in swept or (word.startswith("seed=") and "${" not in word)}
        kept = [number for number, overrides in taken.items() if telling <= overrides]
        numbers[words] = kept[0] if kept else next(unused)
    return numbers


def _variants(
    request: Request, values: dict[str, list[str]], shared: list[str]
) -> dict[tuple[str, ...], Composed | RequestError]:
    """Each combination of values but for the seed, with its config or what is wrong with it."""
    if next(islice(product(*values.values()), MOST_JOBS, None), None) is not None:
        raise RequestError(f"This sweep has more than {MOST_JOBS:,} runs, which is the limit. Split it.")
    seed = values.get("seed", [])[:1]
    variants: dict[tuple[str, ...], Composed | RequestError] = {}
    for words in product(*(words for key, words in values.items() if key != "seed")):
        try:
            composed = replace(request, words=[*words, *seed, *shared]).compose()
            variants[words] = composed.resolved()
        except RequestError as error:
            variants[words] = error
    if len(errors := [error for error in variants.values() if isinstance(error, RequestError)]) == len(variants):
        raise errors[0]
    return variants


def point_out_presets(variants: list[Composed]) -> None:
    """Say which presets are taken, and which settings they alone make differ between runs on one environment."""
    print("Settings: " + "; ".join(dict.fromkeys(variant.preset_note for variant in variants)), flush=True)
    rivals: dict[tuple[str, str], list[Composed]] = {}
    for variant in variants:
        rivals.setdefault((variant.config["env"]["id"], variant.config["preset"]), []).append(variant)
    for (env, _), group in rivals.items():
        configs, differences = [dict(flatten(variant.config)) for variant in group], []
        for key in sorted(frozenset().union(*(variant.from_preset for variant in group))):
            values = dict.fromkeys(str(config[key]) for config in configs if key in config)
            if len(values) > 1 and len({variant.preset_note for variant in group}) > 1:
                differences.append(f"{key} ({', '.join(values)})")
        if differences:
            print(
                f"Warning: on {env} the presets also differ in {', '.join(differences)}. "
                "To compare on equal settings, give these keys or use preset=none.",
                file=sys.stderr,
            )
