"""Tabular Q-learning (Watkins and Dayan, 1992). Later rows of a batch see what earlier ones changed."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rlexp.core.env_spaces import Spaces
from rlexp.core.schedules import FractionRate
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.learner import Learner, Update
from rlexp.learners.parts import Network, State
from rlexp.nets.architecture import Architecture
from rlexp.nets.q_network import QTable


class QLearning(Learner):
    takes_masks = True
    acts_with = "q"
    host_only = True

    def __init__(self, spaces: Spaces, *, learning_rate: FractionRate, initial_value: float) -> None:
        self.q = Network(QTable(spaces, Architecture([]), initial_value=initial_value))
        self.schedules = {"learning_rate": learning_rate}

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        # The table is changed in place: a copy for each batch would cost more than the batch.
        table = state[self.q.name].detach().view(self.q.module.table.shape).numpy()
        weight = torch.ones_like(batch.reward) if batch.weight is None else batch.weight
        index = self.q.module.state_index
        rate = inputs["learning_rate"] * weight
        columns = (index(batch.obs), batch.action[:, 0], batch.reward, batch.discount, index(batch.next_obs), rate)
        forbidden, errors = self.q.module.codec.forbidden(batch.next_obs.numpy()), []
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for row, (s, a, reward, discount, successor, step_size) in enumerate(rows):
            following = table[successor] if forbidden is None else table[successor, ~forbidden[row]]
            errors.append(reward + discount * max(following.tolist()) - table.item(s, a))
            table[s, a] += step_size * errors[-1]
        row_errors = torch.tensor(errors)
        return Update(state, {"td_error": row_errors.mean()}, row_errors)
