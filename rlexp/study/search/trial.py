"""One set of values, trained on several seeds."""

import csv
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from rlexp.study.launchers import Task

MARKS = 10
"""Trials are compared at each tenth of a run."""


@dataclass
class Trial:
    optuna: Any
    overrides: list[str]
    tasks: list[Task]
    metric: str  # the column of timed evaluation's mean return
    scores: dict[Task, float] = field(default_factory=dict)
    reported: set[int] = field(default_factory=set)  # the steps of the series that Optuna has

    def report_progress(self) -> bool:
        """Pass new evaluations to Optuna, and say whether there were any.

        They form one series: the first seed's, then the second's, and so on, each averaged with the final scores
        of the seeds before it. So trials are compared like with like, however many seeds run at once.
        """
        before = len(self.reported)
        earlier: list[float] = []
        for number, task in enumerate(self.tasks):
            is_current = number >= max(self.reported, default=0) // MARKS
            for mark, value in self._evaluations(task).items() if is_current else ():
                if (step := number * MARKS + mark) not in self.reported:
                    self.reported.add(step)
                    self.optuna.report(fmean([*earlier, value]), step)
            if task not in self.scores:
                break
            earlier.append(self.scores[task])
        return len(self.reported) > before

    def _evaluations(self, task: Task) -> dict[int, float]:
        """The first evaluation at or after each mark, counted from 0."""
        found: dict[int, float] = {}
        try:
            lines = (task.folder / "progress.csv").read_text(encoding="utf-8").split("\n")[:-1]  # whole rows alone
        except OSError:
            return found
        for row in csv.DictReader(lines):
            mark = min(MARKS, int(row["time/total_timesteps"]) // max(1, task.steps // MARKS)) - 1
            if row.get(self.metric) and mark >= 0:
                found.setdefault(mark, float(row[self.metric]))
        return found
