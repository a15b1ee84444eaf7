"""A replay buffer for each level of a hierarchy, drawn from as one."""

from collections.abc import Callable

import numpy as np

from rlexp.buffers.replay import Replay
from rlexp.buffers.table import Draws
from rlexp.core.arrays import Array, namespace
from rlexp.core.state import Saved, Stateful


class LevelReplay(Stateful):
    """A batch's columns are (levels, B, …)."""

    saved = Saved(levels="levels")
    n_step = 1

    def __init__(self, make_level: Callable[..., Replay], count: int) -> None:
        levels = [make_level() for _ in range(count)]
        if len({level.device for level in levels}) > 1:  # the GPU has room for only some of them
            levels = [make_level(device="cpu") for _ in range(count)]
        self.levels, self.device = tuple(levels), levels[0].device

    @property
    def columns(self) -> dict[str, Array]:
        return {f"{i}.{name}": column for i, level in enumerate(self.levels) for name, column in level.columns.items()}

    @property
    def can_draw(self) -> bool:
        return all(level.can_draw for level in self.levels)

    def blank_draws(self, batch_size: int) -> Draws:
        return {"index": np.zeros((batch_size, len(self.levels)), np.int64)}

    def draw(self, batch_size: int, remaining: float = 1.0) -> Draws:
        return {"index": np.stack([level.draw(batch_size)["index"] for level in self.levels], axis=1)}

    def sample(self, draws: Draws) -> dict[str, Array]:
        index = draws["index"]
        batches = [level.sample({"index": index[:, i]}) for i, level in enumerate(self.levels)]
        return {name: namespace(index).stack([batch[name] for batch in batches]) for name in batches[0]}
