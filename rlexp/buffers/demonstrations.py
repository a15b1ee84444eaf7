"""A data set's rows, which never change, as a source of batches."""

import zlib
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch

from rlexp.buffers.placement import place
from rlexp.buffers.table import Draws, Layout
from rlexp.core.arrays import Array, take
from rlexp.core.errors import RequestError
from rlexp.core.state import Tree

_SAMPLED = ("obs", "action", "reward", "next_obs", "terminated")


class Demonstrations:
    def __init__(
        self, layout: Layout, rows: Mapping[str, np.ndarray], *, device: Literal["auto", "cpu", "cuda"] = "auto"
    ) -> None:
        self.size = len(rows["reward"])
        self.device = place(device, layout.device, self.size * layout.row_bytes)
        self._checksum = 0
        self.columns: dict[str, Array] = {}
        for name in _SAMPLED:
            column = np.ascontiguousarray(rows[name])
            self._checksum = zlib.crc32(column.data, self._checksum)
            self.columns[name] = column if self.device is None else torch.from_numpy(column).to(self.device)
        self._gamma = layout.gamma

    def sample(self, draws: Draws) -> dict[str, Array]:
        batch = {name: take(column, draws["index"]) for name, column in self.columns.items()}
        return batch | {"discount": self._gamma - self._gamma * batch["terminated"]}

    def state_dict(self) -> Tree:
        """The rows stay in their own file, so a checkpoint only makes sure of getting the same ones."""
        return {"size": self.size, "checksum": self._checksum}

    def load_state_dict(self, state: Tree) -> None:
        if state != self.state_dict():
            raise RequestError(
                f"The data set has changed: the run began with {state['size']:,} rows, and these {self.size:,} are "
                "not the same. Put it back, or name its new place with dataset=."
            )
