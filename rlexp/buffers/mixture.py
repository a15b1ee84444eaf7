"""Batches that come partly from a data set and partly from replay."""

from typing import Literal

import numpy as np

from rlexp.buffers.prioritized import PrioritizedReplay
from rlexp.buffers.replay import Replay
from rlexp.buffers.table import Draws, Layout
from rlexp.core.arrays import Array, namespace
from rlexp.core.errors import RequestError


class Mixture:
    """The last `share` of each batch is the data set's, and all of it while `replay` is empty (Ball et al., 2023).

    It has no state: its rows never change, and it draws with the generator that `replay` saves.
    """

    is_plain = False

    def __init__(self, layout: Layout, size: int, replay: Replay, share: float) -> None:
        if isinstance(replay, PrioritizedReplay):
            raise RequestError(
                "algo.pretrain.batch_share decides where rows are drawn from, and so cannot go with priorities. "
                "Use buffer=uniform, or set it to 0."
            )
        self.device, self._replay, self._share = replay.device, replay, share
        place: Literal["cpu", "cuda"] = "cpu" if replay.device is None else "cuda"
        self.dataset = Replay(layout, capacity=size, n_step=replay.n_step, device=place)  # the caller fills it

    def blank_draws(self, batch_size: int) -> Draws:
        return {**self._replay.blank_draws(batch_size), "dataset_index": np.zeros(batch_size, np.int64)}

    def draw(self, batch_size: int, remaining: float = 1.0) -> Draws:
        """`dataset_index` is −1 in the rows that are the replay's."""
        online = self._replay.can_draw
        own = self._replay.draw(batch_size, remaining) if online else self._replay.blank_draws(batch_size)
        index = self.dataset.draw(batch_size)["index"]
        online_rows = min(round((1 - self._share) * batch_size), batch_size - 1)  # a small share still gets a row
        index[: online_rows * online] = -1
        return {**own, "dataset_index": index}

    def sample(self, draws: Draws) -> dict[str, Array]:
        index = draws["dataset_index"]
        online, offline = self._replay.sample(draws), self.dataset.sample({"index": index.clip(0)})
        where, chosen = namespace(index).where, index >= 0
        return {name: where(chosen.reshape(-1, *[1] * (x.ndim - 1)), offline[name], x) for name, x in online.items()}
