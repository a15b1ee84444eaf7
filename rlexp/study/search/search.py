"""Asking Optuna for values, training them, pruning the hopeless, and checking the winner on fresh seeds."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import optuna
from optuna.trial import TrialState

from rlexp.core.checks import Count, PositiveCount
from rlexp.core.errors import RequestError, RunError
from rlexp.study.dispatch import Dispatcher, Outcome
from rlexp.study.launchers import Launcher, Task
from rlexp.study.progress_display import ProgressDisplay
from rlexp.study.search.pruning import is_behind
from rlexp.study.search.space import Dimension, overrides, small_grid
from rlexp.study.search.trial import Trial

MakeTask = Callable[[str, list[str]], Task]
"""Given a folder inside the search's root and overrides."""

_HOPELESS_AFTER = 10  # failed trials, with none that worked


@dataclass(frozen=True)
class Settings:
    trials: PositiveCount
    seeds: PositiveCount
    confirm_seeds: Count
    first_seed: Count
    space: str | None
    sampler: Literal["tpe", "random"]
    prune: bool
    startup_trials: Count
    storage: str | None
    name: str | None


class Search:
    def __init__(
        self,
        settings: Settings,
        space: Mapping[str, Dimension],
        root: Path,
        owner: str,
        make_task: MakeTask,
        metric: str,
    ) -> None:
        """`owner` tells this search's trials from those of other machines that share its storage."""
        self._settings, self._space, self._root, self._owner = settings, space, root, owner
        self._make_task, self._metric = make_task, metric
        self._active: list[Trial] = []

    def connect(self, name: str, seed: int, fingerprint: str) -> None:
        settings = self._settings
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            storage = settings.storage or _sqlite(self._root / "study.db")
            self.study = optuna.create_study(
                storage=storage, study_name=name, direction="maximize", load_if_exists=True
            )
        except Exception as error:  # each database's driver has errors of its own
            reason = str(error.__cause__ or error).splitlines()[0]
            raise RequestError(
                f"Cannot open search.storage: {reason}. It is a URL such as sqlite:///study.db."
            ) from error
        if self.study.user_attrs.get("fingerprint", fingerprint) != fingerprint:
            raise RequestError(f"The study {name} in search.storage has other settings. Choose another search.name.")
        self.study.set_user_attr("fingerprint", fingerprint)
        # A resumed search, or another machine's, must not draw the same values again.
        seed = hash((seed, len(self._trials()), int(self._owner, 16) if settings.storage else 0)) % 2**32
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            tpe = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        self.study.sampler = tpe if settings.sampler == "tpe" else optuna.samplers.RandomSampler(seed)

    def _trials(self, *states: TrialState) -> list[Any]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def counts(self) -> dict[str, int]:
        names = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
        return {name: len(self._trials(state)) for name, state in (names | {"running": TrialState.RUNNING}).items()}

    def explore(self, launcher: Launcher) -> None:
        display = ProgressDisplay(self._settings.trials, "trials", self._settings.seeds)
        display.done = len(self._trials()) - self.counts()["running"]
        with Dispatcher(launcher, self._root, display) as dispatcher:
            for stopped in self._trials(TrialState.RUNNING):
                if stopped.user_attrs.get("owner") == self._owner:
                    trial = self._begin(optuna.Trial(self.study, stopped._trial_id))
                    trial.series |= stopped.intermediate_values
                    dispatcher.submit(trial.take(len(trial.tasks)))  # any of them may be in a cluster's queue
            while True:
                self._fill(dispatcher, launcher.parallelism or launcher.slots)
                if not dispatcher.load:
                    break
                for outcome in dispatcher.step():
                    self._note(outcome, dispatcher)
                for trial in list(self._active) if self._settings.prune else ():
                    if trial.report_progress() and self._is_hopeless(trial):
                        self._end(trial, TrialState.PRUNED, f"pruned {trial.position}", dispatcher)

    def _fill(self, dispatcher: Dispatcher, places: int) -> None:
        """A trial that may be pruned runs a seed at a time, unless places would otherwise stand empty."""
        if dispatcher.stopping:
            return
        for trial in self._active:
            if trial.submitted == len(trial.scores):
                dispatcher.submit(trial.take(1))
        # New values are asked for as late as can be, so that they are chosen with all that is known.
        while dispatcher.load < places and self._wants_more():
            trial = self._begin(self._ask())
            may_be_pruned = self._settings.prune and trial.optuna.number >= self._settings.startup_trials
            dispatcher.submit(trial.take(1 if may_be_pruned else len(trial.tasks)))
        for trial in self._active:
            dispatcher.submit(trial.take(max(0, places - dispatcher.load)))

    def _is_hopeless(self, trial: Trial) -> bool:
        finished = [other.intermediate_values for other in self._trials(TrialState.COMPLETE)]
        return len(finished) >= self._settings.startup_trials and is_behind(trial.series, finished)

    def _ask(self) -> Any:
        """A sampler would repeat some points of a small grid, with the same result, and miss others."""
        tried = [trial.params for trial in self._trials()]
        if untried := [point for point in small_grid(self._space, self._settings.trials) if point not in tried]:
            self.study.enqueue_trial(untried[0])
        asked = self.study.ask({key: dimension.distribution() for key, dimension in self._space.items()})
        asked.set_user_attr("owner", self._owner)
        return asked

    def _wants_more(self) -> bool:
        counts = self.counts()
        if counts["failed"] >= _HOPELESS_AFTER and not counts["complete"]:
            return False
        return sum(counts.values()) < self._settings.trials

    def _begin(self, trial: Any) -> Trial:
        words, first = overrides(self._space, trial.params), self._settings.first_seed
        seeds = range(first, first + self._settings.seeds)
        tasks = [self._make_task(f"trials/{trial.number:04d}/seed-{seed}", [*words, f"seed={seed}"]) for seed in seeds]
        self._active.append(Trial(trial, words, tasks, self._metric))
        return self._active[-1]

    def _note(self, outcome: Outcome, dispatcher: Dispatcher) -> None:
        trial = next((trial for trial in self._active if outcome.task in trial.tasks), None)
        if trial is None or (dispatcher.stopping and outcome.status == "interrupted"):
            return
        if outcome.test_return_mean is None:
            self._end(trial, TrialState.FAIL, f"failed: {outcome.error or 'a run was interrupted'}", dispatcher)
            return
        trial.scores[outcome.task] = outcome.test_return_mean
        if len(trial.scores) == len(trial.tasks):
            trial.report_progress()
            self._end(trial, TrialState.COMPLETE, f"scored {fmean(trial.scores.values()):,.1f}", dispatcher)

    def _end(self, trial: Trial, state: TrialState, text: str, dispatcher: Dispatcher) -> None:
        self.study.tell(trial.optuna, fmean(trial.scores.values()) if state is TrialState.COMPLETE else None, state)
        self._active.remove(trial)
        dispatcher.stop(trial.tasks)
        dispatcher.display.done += 1
        message = f"Trial {trial.optuna.number} ({' '.join(trial.overrides)}) {text}"
        dispatcher.display.say(message, error=state is TrialState.FAIL)

    def winner(self) -> tuple[int, float, list[str]]:
        """Its number, its score, and its overrides."""
        if not self.counts()["complete"]:
            raise RunError(f"No trial finished. The errors are in {self._root / 'trials'}, in each run's error.txt.")
        best = self.study.best_trial
        return best.number, float(best.value or 0), overrides(self._space, best.params)

    def confirm(self, launcher: Launcher) -> dict[str, list[float | None]]:
        """The winner's own score flatters it, being the best of many. These seeds had no part in choosing it."""
        number, _, words = self.winner()
        first = self._settings.first_seed + self._settings.seeds
        seeds = range(first, first + self._settings.confirm_seeds)
        groups = {
            name: [self._make_task(f"confirmation/{folder}/seed-{seed}", [*changes, f"seed={seed}"]) for seed in seeds]
            for name, folder, changes in (("best", f"trial-{number:04d}", words), ("start", "start", []))
        }
        scores: dict[Task, float | None] = {}
        with Dispatcher(launcher, self._root, ProgressDisplay(2 * len(seeds), "runs")) as dispatcher:
            dispatcher.submit(task for tasks in groups.values() for task in tasks)
            while dispatcher.load:
                for task, status, error, scores[task] in dispatcher.step():
                    dispatcher.display.done += 1
                    if error:
                        dispatcher.display.say(f"{task.name} {status}: {error}", error=True)
        return {name: [scores[task] for task in tasks] for name, tasks in groups.items()}


def _sqlite(path: Path) -> optuna.storages.RDBStorage:
    """Through a function, since a URL cannot hold every path."""
    import sqlite3

    return optuna.storages.RDBStorage("sqlite://", {"creator": lambda: sqlite3.connect(path.absolute(), timeout=30)})
