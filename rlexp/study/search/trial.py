"""One set of values, trained on several seeds."""

import csv
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import Any

from rlexp.study.launchers import Task
from rlexp.study.search.pruning import MARKS


@dataclass
class Trial:
    optuna: Any
    overrides: list[str]
    tasks: list[Task]
    metric: str  # the column of timed evaluation's mean return
    scores: dict[Task, float] = field(default_factory=dict)
    series: dict[int, float] = field(default_factory=dict)  # what Optuna has been told
    submitted: int = 0  # how many of the tasks

    @property
    def position(self) -> str:
        seed, mark = divmod(max(self.series), MARKS)
        return (
            f"{'after' if mark == MARKS - 1 else f'{(mark + 1) / MARKS:.0%} into'} seed {seed + 1} of {len(self.tasks)}"
        )

    def take(self, count: int) -> list[Task]:
        """The next seeds to submit."""
        tasks = self.tasks[self.submitted : self.submitted + count]
        self.submitted += len(tasks)
        return tasks

    def report_progress(self) -> bool:
        """Pass new results to Optuna, and say whether there were any.

        They form one series: the first seed's, then the second's, and so on, each averaged with the final scores
        of the seeds before it. So trials are compared like with like, however many seeds run at once.
        """
        before = len(self.series)
        earlier: list[float] = []
        for number, task in enumerate(self.tasks):
            is_current = number >= max(self.series, default=0) // MARKS
            for mark, value in self._results(task).items() if is_current else ():
                if (point := number * MARKS + mark) not in self.series:
                    self.series[point] = fmean([*earlier, value])
                    self.optuna.report(self.series[point], point)
            if task not in self.scores:
                break
            earlier.append(self.scores[task])
        return len(self.series) > before

    def _results(self, task: Task) -> dict[int, float]:
        """The best evaluation up to each mark, so that one dip ends no trial. The last mark has the final test."""
        evaluations = self._evaluations(task)
        best = dict(zip(evaluations, accumulate(evaluations.values(), max), strict=True))
        return best | ({MARKS - 1: self.scores[task]} if task in self.scores else {})

    def _evaluations(self, task: Task) -> dict[int, float]:
        """The first evaluation at or after each mark but the last, counted from 0."""
        found: dict[int, float] = {}
        try:
            lines = (task.folder / "progress.csv").read_text(encoding="utf-8").split("\n")[:-1]  # whole rows alone
        except OSError:
            return found
        for row in csv.DictReader(lines):
            mark = int(row["time/total_timesteps"]) // max(1, task.steps // MARKS) - 1
            if row.get(self.metric) and 0 <= mark < MARKS - 1:
                found.setdefault(mark, float(row[self.metric]))
        return found
