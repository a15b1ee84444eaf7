"""Passes over a data set, with no environment step."""

import math
from typing import Literal

import numpy as np

from rlexp.agents.agent import Agent, Context, Stage
from rlexp.agents.offline import dataset_rows
from rlexp.buffers import Demonstrations
from rlexp.core.checks import PositiveCount
from rlexp.core.errors import RequestError
from rlexp.core.state import Saved
from rlexp.core.streams import stream
from rlexp.core.transitions import ReplayBatch
from rlexp.learners import Learner

_AUTO_EPOCHS = 10


class CloningAgent(Agent):
    """Shuffled passes over a data set. The budget is a number of passes or of batches."""

    saved = Saved(demonstrations="demonstrations")
    buffer_type = Demonstrations
    collects = False

    def __init__(
        self,
        learner: Learner,
        context: Context,
        *,
        batch_size: PositiveCount,
        n_epochs: PositiveCount | Literal["auto"] | None,
        n_batches: PositiveCount | None,
    ) -> None:
        super().__init__(learner, context, ReplayBatch, 1.0, -1)
        if n_epochs != "auto" and (n_epochs is None) == (n_batches is None):
            raise RequestError("Cloning needs one budget. Set either algo.n_epochs or algo.n_batches.")
        rows = dataset_rows(self)
        if self.obs_normalizer is not None:  # the statistics never change again
            rows["obs"] = self.obs_normalizer(rows["obs"])
        self.demonstrations: Demonstrations = context.make_buffer(self._layout, rows)
        self.rows_per_update = min(batch_size, rows.size)
        self._epoch_length = math.ceil(rows.size / batch_size)
        total = n_batches or self._epoch_length * (n_epochs if isinstance(n_epochs, int) else _AUTO_EPOCHS)
        self.stages = [Stage("cloning", total, self._clone, self._epoch_length)]
        self._order: dict[int, np.ndarray] = {}  # for the present epoch

    @property
    def updates_per_step(self) -> None:
        return None

    def prepare(self) -> None:
        super().prepare()
        for size in {self.rows_per_update, self.demonstrations.size % self.rows_per_update} - {0}:
            self.updater.prepare("update", self.demonstrations, {"index": np.zeros(size, np.int64)})

    def _clone(self) -> None:
        epoch, batch = divmod(self.progress.offline_updates, self._epoch_length)
        if epoch not in self._order:  # it follows from the epoch's number, so there is nothing to save
            self._order = {epoch: stream(self.context.seed, "epoch", epoch).permutation(self.demonstrations.size)}
        index = self._order[epoch][batch * self.rows_per_update :][: self.rows_per_update]
        self.updater.run("update", self.demonstrations, {"index": index})

    def metrics(self) -> dict[str, float]:
        done, values = self.progress.offline_updates, super().metrics()
        epoch, batch = divmod(done, self._epoch_length)
        rate = {"train/learning_rate": values.pop("train/learning_rate")}
        values |= {"epoch_num": epoch, "batch_num": done, "batch_size": self.rows_per_update}
        values["samples_so_far"] = epoch * self.demonstrations.size + batch * self.rows_per_update
        return rate | {f"bc/{name.removeprefix('train/')}": value for name, value in values.items()}
