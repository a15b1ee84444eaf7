"""A function of rows, applied to any number of them through one captured size."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from rlexp.engines import Engine, Tensors
from rlexp.learners import State

_LARGEST_CHUNK = 1024  # keeps the activations of an image network small


class ChunkedFunction:
    def __init__(
        self,
        label: str,
        function: Callable[[State, Tensors], Sequence[Tensor]],
        state: State,
        engine: Engine,
        example: Mapping[str, np.ndarray],
        rows: int,
    ) -> None:
        def compute(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            with torch.no_grad():
                return {}, {str(i): output for i, output in enumerate(function(state, inputs))}

        self._chunk = math.ceil(rows / math.ceil(rows / _LARGEST_CHUNK))
        inputs = {name: np.zeros((self._chunk, *row.shape[1:]), row.dtype) for name, row in example.items()}
        self._program = engine.compile(label, compute, state, inputs)

    def __call__(self, columns: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        inputs = self._program.inputs
        total, pieces = len(columns[next(iter(inputs))]), []
        for start in range(0, total, self._chunk):
            count = min(self._chunk, total - start)
            for name, array in inputs.items():
                array[:count], array[count:] = columns[name][start : start + count], 0
            pieces.append([output[:count].copy() for output in self._program.run().values()])
        return pieces[0] if len(pieces) == 1 else [np.concatenate(output) for output in zip(*pieces, strict=True)]
