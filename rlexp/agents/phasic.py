"""PPG's schedule: several rollouts of PPO, then passes over everything that they saw."""

import logging
from typing import Any

import numpy as np

from rlexp.agents.agent import Context
from rlexp.agents.chunked import ChunkedFunction
from rlexp.agents.on_policy import OnPolicyAgent
from rlexp.buffers import Table
from rlexp.buffers.placement import require_host_memory
from rlexp.core.arrays import to_host
from rlexp.core.checks import Count, PositiveCount
from rlexp.core.state import Saved
from rlexp.core.transitions import Column, RolloutBatch, Transitions
from rlexp.learners.ppg import PPG

log = logging.getLogger(__name__)


class PhasicAgent(OnPolicyAgent):
    saved = Saved(kept="_kept")
    steps_in_batches = True
    learner: PPG

    def __init__(
        self,
        learner: PPG,
        context: Context,
        *,
        n_value_epochs: PositiveCount | None,
        n_policy_iterations: PositiveCount,
        n_aux_epochs: Count,
        aux_batch_size: PositiveCount | None,
        **settings: Any,
    ) -> None:
        super().__init__(learner, context, **settings)
        self._n_value_epochs, self._n_iterations = n_value_epochs or self._n_epochs, n_policy_iterations
        self._n_aux_epochs, self._aux_batch_size = n_aux_epochs, aux_batch_size
        self._keeps = ("obs", "returns", *(("action", *RolloutBatch.OUTCOMES) if learner.needs_next_obs else ()))
        self._kept: list[dict[str, np.ndarray]] = []
        self._phase_steps = n_policy_iterations * self._table.size
        require_host_memory(2 * self._phase_steps * self._layout.row_bytes)
        if self._phase_steps > self.progress.horizon:
            log.warning(
                f"The first auxiliary phase comes at step {self._phase_steps:,}, after this run ends. "
                "Raise steps, or lower algo.n_policy_iterations."
            )

    def prepare(self) -> None:
        super().prepare()
        example, engine = {"obs": self.context.spaces.observation.rows(1)}, self.context.engine
        self._snapshot = ChunkedFunction(
            "the policy snapshot",
            lambda state, rows: [self.learner.snapshot(state, rows["obs"])],
            self.updater.state,
            engine,
            example,
            self._phase_steps,
        )
        snapshot = Column(self._snapshot(example)[0].shape[1:])
        columns = {name: self._layout.columns.get(name, Column()) for name in self._table.columns}
        self._store_table = Table(self._phase_steps, columns | {"snapshot": snapshot}, self._table.device)
        self._prepare_phase("auxiliary", self._store_table, self._aux_batch_size)

    def _epochs(self) -> list[str]:
        both, extra = min(self._n_epochs, self._n_value_epochs), self._n_epochs - self._n_value_epochs
        return ["policy_and_value"] * both + ["policy" if extra > 0 else "value"] * abs(extra)

    def _learn_from_table(self) -> None:
        super()._learn_from_table()
        self._kept.append({name: to_host(self._table.columns[name])[self._table.order] for name in self._keeps})
        if len(self._kept) == self._n_iterations:
            kept, self._kept = Transitions.join(self._kept), []
            snapshot = self._snapshot(kept)[0]
            self.updater.clear_halt()
            self._store_table.put(0, {**kept, "snapshot": snapshot})
            self._make_passes(["auxiliary"] * self._n_aux_epochs, self._store_table, self._aux_batch_size)
