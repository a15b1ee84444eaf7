"""A sweep: one run for each combination of values, one after another, each in a folder of its own."""

import hashlib
import json
import shlex
import sys
import traceback
from dataclasses import asdict, dataclass, replace
from itertools import islice, product
from pathlib import Path
from time import perf_counter

from hydra.core.override_parser.types import Override

from rlexp.config import runs
from rlexp.config.overrides import parse, quoted
from rlexp.config.saved import resolve
from rlexp.core.errors import Interrupted, RequestError, RlexpError
from rlexp.core.files import write_json
from rlexp.run import folder as files
from rlexp.run.summary import resume_command

FILE_NAME = "sweep.json"
FORMAT = 1
MOST_JOBS = 10_000


@dataclass
class Job:
    folder: str  # inside the sweep's root
    overrides: list[str]
    status: str = "waiting"  # or one of a run's statuses
    error: str | None = None
    test_return_mean: float | None = None


def sweep(request: runs.Request) -> list[Job]:
    overrides = parse(request.words, sweeping=True)
    fixed = [str(override.input_line) for override in overrides if not override.is_sweep_override()]
    first = [_choices(request, override)[0] for override in overrides if override.is_sweep_override()]
    base = replace(
        request,
        words=[word for word in fixed if word.startswith(("experiment=", "+experiment=", "out=", "resume=", "hydra."))],
    )
    declared = _declared(replace(request, words=[*fixed, *first]), base)
    overrides = [*parse([f"{key}={values}" for key, values in declared.items()], sweeping=True), *overrides]

    by_key = {override.get_key_element(): override for override in overrides}  # the last of a key wins
    out, resume = (by_key.pop(key, None) for key in ("out", "resume"))
    if any(override is not None and override.is_sweep_override() for override in (out, resume)):
        raise RequestError("out and resume belong to the whole sweep, and take one value each.")
    combinations = list(islice(product(*(_choices(request, override) for override in by_key.values())), MOST_JOBS + 1))
    if len(combinations) > MOST_JOBS:
        raise RequestError(f"This sweep has more than {MOST_JOBS:,} runs, which is the limit. Split it.")
    swept = [override.is_sweep_override() for override in by_key.values()]
    jobs = list({(name := _folder_name(words, swept)): Job(name, list(words)) for words in combinations}.values())

    config = _first_sound_config(request, jobs, [str(o.input_line) for o in (out, resume) if o is not None])
    root = files.new_folder_name("sweep") if config["out"] is None else Path(config["out"]).expanduser()
    if config["resume"] == "auto" and (root / FILE_NAME).exists():
        others = [job for job in _read(root)[0] if job.folder not in {job.folder for job in jobs}]
    else:
        files.refuse_if_taken(root)
        others = []
    return _run(root, jobs, others, request, None)


def resume_sweep(root: Path, request: runs.Request) -> list[Job]:
    """Runs that began go on from their own folders, and the others start."""
    jobs, file, config_dirs = _read(root)
    library = type(request.library)([folder for folder in config_dirs if Path(folder).is_dir()])
    return _run(root, jobs, [], replace(request, library=library, file=file), request.words)


def _declared(request: runs.Request, fallback: runs.Request) -> dict[str, str]:
    """The sweep that an experiment declares in `hydra.sweeper.params`."""
    try:
        hydra = request.compose(complete=False).hydra
    except RequestError:  # that job's own fault, which it will report
        hydra = fallback.compose(complete=False).hydra
    return dict((hydra.get("sweeper") or {}).get("params") or {})


def _choices(request: runs.Request, override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise RequestError(f"{override.input_line} is not a list of values. Give them one by one, or as range(…).")
    override.config_loader = request.library.repository  # type: ignore[assignment]  # for glob(…)
    if not (values := list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))):
        raise RequestError(f"{override.input_line} has no values.")
    return [f"{override.get_key_element()}={value}" for value in values]


def _folder_name(words: tuple[str, ...], swept: list[bool]) -> str:
    """From the values and not their order, so that a sweep given more seeds finds its earlier runs."""
    varied = sorted(word for word, varies in zip(words, swept, strict=True) if varies and not word.startswith("seed="))
    seed = next((word for word in words if word.startswith("seed=")), "seed=0")
    name = "_".join(word.lstrip("+").removeprefix("algo.").replace("=", "-") for word in [*varied, seed])
    if files.slug(name) == name:
        return name
    return f"{files.slug(name)}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def _first_sound_config(request: runs.Request, jobs: list[Job], extra: list[str]) -> dict[str, str]:
    """A mistake that every job shares is reported once, before anything is written."""
    errors = []
    for job in jobs[:100]:
        try:
            config = resolve(replace(request, words=[*job.overrides, *extra]).compose().config)
            from rlexp.config.plans import make_plan

            make_plan(config, "", "")
            return config
        except RequestError as error:
            errors.append(error)
    raise errors[0]


def _run(root: Path, jobs: list[Job], others: list[Job], request: runs.Request, changes: list[str] | None) -> list[Job]:
    def record() -> None:
        content = {
            "format": FORMAT,
            "command": request.command,
            "file": request.file and str(request.file),
            "config_dirs": [source.path for source in request.library.sources[:-1]],
            "jobs": [asdict(job) for job in [*others, *jobs]],
        }
        write_json(root / FILE_NAME, content)

    with files.claimed(root):
        for number, job in enumerate(jobs, 1):
            print(f"\nRun {number} of {len(jobs)}: {shlex.join(job.overrides)}", flush=True)
            job.status, job.error = "running", None
            record()
            try:
                job.test_return_mean = _run_job(root / job.folder, job, request, changes)
                job.status = "finished"
            except KeyboardInterrupt as stop:
                job.status = "interrupted"
                signal_number = stop.signal_number if isinstance(stop, Interrupted) else 2
                raise Interrupted(signal_number, f"Interrupted. To continue: {resume_command(root)}") from None
            except (Exception, SystemExit) as error:
                job.status, job.error = "failed", str(error) if isinstance(error, RlexpError) else repr(error)
                print(f"Error: {error}" if isinstance(error, RlexpError) else traceback.format_exc(), file=sys.stderr)
            finally:
                record()
    width = max(len(job.folder) for job in jobs)
    print(f"\nSweep in {root}:")
    for job in jobs:
        score = "" if job.test_return_mean is None else f"test return {job.test_return_mean:,.1f}"
        print(f"  {job.folder:<{width}}  {job.status:<8}  {job.error or score}")
    return jobs


def _run_job(folder: Path, job: Job, request: runs.Request, changes: list[str] | None) -> float | None:
    own = replace(
        request,
        began=perf_counter(),
        command=shlex.join(["rlexp", *([str(request.file)] if request.file else []), *job.overrides]),
    )
    if changes is not None and (folder / files.CONFIG).exists():
        result = runs.resume(folder, replace(own, words=changes, file=None))
    else:
        out = quoted(str(folder).replace("${", "\\${"))
        result = runs.train(replace(own, words=[*job.overrides, *(changes or []), f"out={out}", "resume=auto"]))
    return result.test_return_mean


def _read(root: Path) -> tuple[list[Job], Path | None, list[str]]:
    path = root / FILE_NAME
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        if content["format"] > FORMAT:
            raise RequestError(
                f"{path} has format {content['format']}, and this rlexp reads up to {FORMAT}. Upgrade rlexp."
            )
        return (
            [Job(**job) for job in content["jobs"]],
            content["file"] and Path(content["file"]),
            content["config_dirs"],
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RequestError(f"{path} is damaged ({error}). Resume its runs one by one, by their folders.") from error
