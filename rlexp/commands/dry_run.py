"""Checking a run, a sweep or a search, and estimating its cost. All that it writes goes to a temporary folder."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter

from rlexp.commands.jobs import Origin, steps_of
from rlexp.commands.resume import settle_changes
from rlexp.commands.search import checked_search
from rlexp.commands.sweep import lay_out, point_out_presets
from rlexp.commands.train import placed
from rlexp.config.composition import Composed
from rlexp.config.library import Config
from rlexp.config.plans import backend_of, plan_in_folder
from rlexp.config.request import Request
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError
from rlexp.core.version import IMPORTED_AT
from rlexp.run import folder as files
from rlexp.run.estimate import Cost, estimate
from rlexp.study.dispatch import Dispatcher
from rlexp.study.launchers import Local, Task
from rlexp.study.progress_display import ProgressDisplay, steps_taken

MOST_TRIALS = 24
_COST = "cost.json"
_SHORT_WARM_UP = 256


@dataclass
class Planned:
    folder: Path
    config: Config
    left: float = 1.0  # the share of its steps
    runs: int = 1  # that it stands for
    error: str | None = None
    cost: Cost | None = None
    is_borrowed: bool = False  # its cost is that of a job with other settings

    @property
    def seconds(self) -> float:
        cost = self.cost
        return 0 if cost is None else cost.setup + self.left * (cost.training + cost.evaluation)


@dataclass(frozen=True)
class Forecast:
    jobs: list[Planned]
    at_once: int
    start_up: float = 0.0  # the seconds of imports and checks, before the first job

    @property
    def seconds(self) -> float:
        """Each job takes the place that is free first."""
        places = [self.start_up] * self.at_once
        for job in self.jobs:
            for _ in range(job.runs):
                places[places.index(min(places))] += job.seconds
        return max(places)

    @property
    def bytes(self) -> float:
        peaks = (job.cost.bytes for job in self.jobs if job.cost for _ in range(min(job.runs, self.at_once)))
        return sum(sorted(peaks, reverse=True)[: self.at_once])


def of_a_run(request: Request, composed: Composed) -> Forecast:
    config, folder, continues = placed(request, composed)
    job = Planned(folder, config, _left(folder, config, request) if continues else 1)
    print(f"Settings: {composed.preset_note}", flush=True)
    return _forecast([job], 1)


def of_a_sweep(request: Request) -> Forecast:
    root, origin, jobs, configs, variants = lay_out(request)
    at_once, planned = _at_once(origin), []
    point_out_presets(variants)
    for name, job in jobs.items():
        planned.append(each := Planned(root / name, configs[name]))
        try:
            if (has_begun := (each.folder / files.CONFIG).exists()) or not each.config:
                own = origin.request(job.overrides)
                config = resolve(own.compose().config) | {"out": str(each.folder), "resume": "auto"}
                each.left = _left(each.folder, config, own) if has_begun else 1
        except RequestError as error:
            each.error = str(error)
    return _forecast(planned, at_once)


def of_a_search(request: Request) -> Forecast:
    """Every trial counts as a run with the starting settings that is never pruned."""
    root, origin, settings, words = checked_search(request)
    config = resolve(origin.request(words).compose().config)
    counts = {"trials": settings.trials * settings.seeds, "confirmation": 2 * settings.confirm_seeds}
    jobs = [Planned(root / name, config, runs=count) for name, count in counts.items() if count]
    return _forecast(jobs, _at_once(origin))


def _left(folder: Path, config: Config, request: Request) -> float:
    if settle_changes(folder, config, request, automatic=True) is None:
        return 0
    return max(1e-9, 1 - steps_taken(folder) / max(1, steps_of(config)))


def _at_once(origin: Origin) -> int:
    """A cluster is not contacted, so its jobs count as going one by one."""
    launcher, at_once = origin.chosen_launcher()
    return at_once if isinstance(launcher, Local) else 1


def _forecast(jobs: list[Planned], at_once: int) -> Forecast:
    start_up = perf_counter() - IMPORTED_AT
    alike: dict[str, list[Planned]] = {}
    for job in jobs:
        if job.left and not job.error:
            alike.setdefault(repr(job.config | {"seed": None}), []).append(job)
    # One of each algorithm on each environment comes first, so that the others have a like one to borrow from.
    pairs = {_pair(group[0]): group for group in reversed(alike.values())}
    ordered = sorted(alike.values(), key=lambda group: pairs[_pair(group[0])] is not group)
    with tempfile.TemporaryDirectory() as scratch:
        _try(ordered[:MOST_TRIALS], Path(scratch), at_once)
        for group in ordered[MOST_TRIALS:]:
            _check_and_borrow(group, pairs[_pair(group[0])][0], Path(scratch))
    if all(job.error for job in jobs):
        raise RequestError(jobs[0].error)
    return Forecast(jobs, at_once, start_up)


def _pair(job: Planned) -> tuple[str, str]:
    return job.config["algo"]["name"], job.config["env"]["id"]


def _try(groups: Sequence[list[Planned]], scratch: Path, at_once: int) -> None:
    """As many at once as the real jobs, each in a process of its own, so that times and memory are as theirs."""
    tasks = {}
    for number, group in enumerate(groups):
        work = partial(_trial, group[0].config, folder := scratch / str(number))
        tasks[Task(str(group[0].folder), folder, Path.cwd(), 0, work)] = group
    with closing(launcher := Local()):
        launcher.open(scratch, at_once)
        display, summary = ProgressDisplay(len(tasks), "trials"), {"status": "finished", "steps": 0}
        with Dispatcher(launcher, scratch, display, lambda _: summary, "repeat the command") as dispatcher:
            dispatcher.submit(tasks)
            while dispatcher.load:
                for task, _, error, _ in dispatcher.step():
                    path, display.done = task.folder / _COST, display.done + 1
                    cost = Cost(**json.loads(path.read_bytes())) if path.exists() else None
                    for job in tasks[task]:
                        job.cost, job.error = cost, None if cost else error or "Its process was killed."


def _trial(config: Config, folder: Path) -> None:
    os.environ["RLEXP_CACHE_DIR"] = str(folder.parent / "cache")  # which also holds what `latest` means
    plan_in_folder(config, folder / "run")
    algo, idle_steps = dict(config["algo"]), config["algo"].get("learning_starts", 0)
    algo |= {key: min(algo[key], _SHORT_WARM_UP) for key in ("learning_starts", "warmup_steps") if algo.get(key)}
    plan = plan_in_folder(config | {"algo": algo}, folder / "run")
    (folder / _COST).write_text(json.dumps(asdict(estimate(plan, backend_of(plan), folder / "run", idle_steps))))


def _check_and_borrow(group: list[Planned], lender: Planned, scratch: Path) -> None:
    error, cost = None, lender.cost
    try:
        plan_in_folder(group[0].config, scratch / "checked")
    except RequestError as refusal:
        error, cost = str(refusal), None
    if cost is not None:
        cost = replace(
            cost, training=cost.training * max(1, steps_of(group[0].config)) / max(1, steps_of(lender.config))
        )
    for job in group:
        job.error, job.cost, job.is_borrowed = error, cost, True
