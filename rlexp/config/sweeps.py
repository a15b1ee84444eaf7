"""From `-m` and its lists of values to a sweep's jobs."""

import hashlib
import shlex
import sys
from dataclasses import replace
from itertools import count, islice, product
from pathlib import Path

from hydra.core.override_parser.types import Override

from rlexp.config import runs
from rlexp.config.composition import SEVERAL_AT_ONCE, Composed
from rlexp.config.hydra_keys import JOB_NUMBER, SWEEP_DIR, without_the_other_folder
from rlexp.config.jobs import Origin, check_config, is_about_launching, wandb_group
from rlexp.config.library import Config, read_config
from rlexp.config.merging import flatten
from rlexp.config.overrides import parse
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError
from rlexp.run import folder as files
from rlexp.study.sweep import FILE_NAME, Job, Sweep

MOST_JOBS = 10_000


def sweep(request: runs.Request) -> list[Job]:
    request = replace(request, words=without_the_other_folder(request.words, SWEEP_DIR))
    overrides = _last_of_each_key(_with_declared(request))
    of_the_sweep = [
        overrides.pop(key) for key in list(overrides) if key in ("out", "resume") or is_about_launching(f"{key}=")
    ]
    if several := [override.key_or_group for override in of_the_sweep if override.is_sweep_override()]:
        raise RequestError(f"{several[0]} belongs to the whole sweep, and takes one value.")
    shared = [str(override.input_line) for override in of_the_sweep]
    values = {key: choices(request, override) for key, override in overrides.items()}
    swept = {word for key, override in overrides.items() if override.is_sweep_override() for word in values[key]}
    variants = _variants(request, values, shared)
    composed = next(variant for variant in variants.values() if not isinstance(variant, RequestError))
    config, origin = composed.config, Origin.of(request, composed)
    root = files.new_folder_name("sweep") if config["out"] is None else Path(str(config["out"])).expanduser()

    def earlier_jobs() -> list[Job]:
        if config["resume"] == "auto" and (root / FILE_NAME).exists():
            return Sweep.read(root).jobs
        files.refuse_if_taken(root)
        return []

    earlier = earlier_jobs()
    is_numbered = any(isinstance(variant, Composed) and variant.is_numbered for variant in variants.values())
    numbers = _numbers(values, swept, earlier) if is_numbered else {}
    jobs, tasks, configs = {}, {}, {}
    for words, variant in variants.items():
        label = _label(words, swept)
        if not isinstance(variant, RequestError):
            configs[label] = variant.config
        for given in [[seed] for seed in values.get("seed", [])] or [[]]:
            own, number = configs.get(label, {}), []
            if is_numbered and own:
                number = [f"{JOB_NUMBER}={numbers[frozenset([*words, *given])]}"]
                own = resolve(replace(request, words=[*words, *given, *number]).compose().config)
            seed = given[0] if given and not number else f"seed={(own or config)['seed']}"
            name = _safe(f"{label}_{seed.replace('=', '-')}".lstrip("_"))
            jobs[name] = Job(name, [*words, seed, *number, *(wandb_group(own, _safe(label)) if own else [])])
            tasks[name] = origin.task(root, name, jobs[name].overrides, own, None)

    with origin.launching(root, tasks.values()) as launcher:
        _require_a_sound_job(list(configs.values()))
        with files.claimed(root):
            record = Sweep(origin.as_saved(), list(({job.folder: job for job in earlier_jobs()} | jobs).values()))
            print(f"{len(jobs)} runs in {root}, {min(len(jobs), launcher.parallelism or launcher.slots)} at once")
            _point_out_presets([variant for variant in variants.values() if isinstance(variant, Composed)])
            ended = record.run(root, tasks, launcher)
    print(f"To compare them: rlexp report {shlex.quote(str(root))}")
    return ended


def resume_sweep(root: Path, request: runs.Request) -> list[Job]:
    """Finished runs are skipped, stopped ones go on, and the others start."""
    record = Sweep.read(root)
    origin, changes = (
        Origin.read(record.origin, request),
        [word for word in request.words if not is_about_launching(word)],
    )
    asked = {override.key_or_group: override.value() for override in parse(changes)}
    tasks, record.origin = {}, origin.as_saved()
    for job in record.jobs:
        summary = files.read_summary(root / job.folder)
        if summary and summary["status"] == "finished" and not changes:
            job.status, job.error, job.test_return_mean = "finished", None, summary.get("test_return_mean")
            continue
        tasks[job.folder] = origin.task(root, job.folder, job.overrides, _config_of(root, job, origin) | asked, changes)
    with origin.launching(root, tasks.values()) as launcher, files.claimed(root):
        return record.run(root, tasks, launcher)


def _config_of(root: Path, job: Job, origin: Origin) -> Config:
    try:
        saved = root / job.folder / files.CONFIG
        return read_config(saved) if saved.exists() else origin.request(job.overrides).compose().config
    except RequestError:  # which the job will report
        return {}


def _with_declared(request: runs.Request) -> list[Override]:
    """The command line's overrides, after those that an experiment declares in `hydra.sweeper.params`."""
    overrides = parse(request.words, sweeping=True)
    first = [choices(request, override)[0] for override in overrides]
    try:
        hydra = replace(request, words=first).compose(complete=False).hydra
    except RequestError:  # that job's own fault, which it will report
        hydra = replace(request, words=[word for word in first if "experiment=" in word]).compose(complete=False).hydra
    declared = (hydra.get("sweeper") or {}).get("params") or {}
    return [*parse([f"{key}={values}" for key, values in declared.items()], sweeping=True), *overrides]


def _last_of_each_key(overrides: list[Override]) -> dict[str, Override]:
    """But every `+experiment=` and `+logger=` counts."""
    keys = [override.get_key_element() for override in overrides]
    keys = [f"{key} {place}" if is_addition(key) else key for place, key in enumerate(keys)]
    return dict(zip(keys, overrides, strict=True))


def is_addition(key: str) -> bool:
    return key.startswith("+") and key.lstrip("+") in SEVERAL_AT_ONCE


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


def choices(request: runs.Request, override: Override) -> list[str]:
    """`key=value` for each of its values."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise RequestError(
            f"{override.input_line} is not a list of values. Give them one by one, or use `rlexp search`."
        )
    override.config_loader = request.library.repository  # type: ignore[assignment]  # for glob(…)
    if not (values := list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))):
        raise RequestError(f"{override.input_line} has no values.")
    return [f"{override.get_key_element()}={value}" for value in dict.fromkeys(values)]


def _variants(
    request: runs.Request, values: dict[str, list[str]], shared: list[str]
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


def _require_a_sound_job(configs: list[Config]) -> None:
    """A mistake that every job shares is reported once, before anything is written."""
    errors = []
    for config in configs:
        try:
            return check_config(config)
        except RequestError as error:
            errors.append(error)
    raise errors[0]


def _point_out_presets(variants: list[Composed]) -> None:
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


def _label(words: tuple[str, ...], swept: set[str]) -> str:
    """From the swept values and not their order, so that a sweep given more seeds finds its earlier runs."""
    varied = sorted((word for word in words if word in swept), key=lambda word: word.partition("=")[0] + "=")
    return "_".join(word.lstrip("+").removeprefix("algo.").replace("=", "-") for word in varied)


def _safe(name: str) -> str:
    if files.slug(name) == name:
        return name
    return f"{files.slug(name)}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
