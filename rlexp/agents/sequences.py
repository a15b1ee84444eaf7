"""How a learner with a memory gets its batches: as runs of consecutive steps."""

import logging
import math
from dataclasses import asdict, dataclass
from typing import Literal

from rlexp.buffers import Replay
from rlexp.buffers.hindsight import HindsightReplay
from rlexp.core.checks import Count, KeyGroup, PositiveCount
from rlexp.core.errors import RequestError
from rlexp.engines import Tensors
from rlexp.learners import Learner
from rlexp.nets.history import ACTING, Sequences

log = logging.getLogger(__name__)

MEMORY = "memory"
"""The column of what a memory held before each step. A rollout has one for each memory, as `memory.NAME`."""

_USUAL_IN_A_ROLLOUT, _USUAL_IN_REPLAY, _USUAL_BURN_IN = 128, 16, 8
_LONGEST = 512  # each step is a stretch of the captured graph


@dataclass(frozen=True)
class MemorySettings(KeyGroup):
    memory: Literal["none", "gru", "lstm"] = "none"
    memory_size: PositiveCount = 64
    sequence_length: PositiveCount | None = None
    burn_in: Count | None = None

    def __post_init__(self) -> None:
        for key in ("sequence_length", "burn_in"):
            if (value := getattr(self, key)) is not None and value > _LONGEST:
                raise RequestError(f"algo.{key}={value} is too long to unroll. Use {_LONGEST} or less.")

    def point_out_idle_keys(self) -> None:
        """They are no error, since a sweep may compare a memory with none."""
        idle = [f"algo.{key}" for key, value in asdict(self).items() if value != getattr(MemorySettings, key)]
        if idle and self.memory == "none":
            log.warning(f"{' and '.join(idle)} can have no effect without a memory. Set algo.memory=gru or lstm.")

    def in_a_rollout(self, n_steps: int, batch_size: int | None) -> int:
        """The length of a sequence."""
        if self.burn_in:
            raise RequestError("algo.burn_in is for replay. A rollout knows its memory at every step, so leave it out.")
        sizes = {"n_steps": n_steps} | ({} if batch_size is None else {"batch_size": batch_size})
        return self._length(sizes, _USUAL_IN_A_ROLLOUT)

    def in_replay(self, batch_size: int) -> tuple[int, int]:
        """The length of a sequence, and of the burn-in before it."""
        burn_in = _USUAL_BURN_IN if self.burn_in is None else self.burn_in
        return self._length({"batch_size": batch_size}, _USUAL_IN_REPLAY), burn_in

    def _length(self, sizes: dict[str, int], usual: int) -> int:
        common = math.gcd(*sizes.values())
        length = self.sequence_length or max(n for n in range(1, usual + 1) if common % n == 0)
        named = " and ".join(f"algo.{key}={size}" for key, size in sizes.items())
        if common % length:
            raise RequestError(f"algo.sequence_length={length} must divide {named}. Change one of them.")
        if not self.sequence_length and length < min(4, *sizes.values()):
            raise RequestError(
                f"With {named}, a memory would learn from sequences of only {length}. Use multiples of 8, "
                "or in a new run set algo.sequence_length yourself."
            )
        log.info(f"The {self.memory.upper()} learns from sequences of {length} steps.")
        return length


def require_whole_sequences(learner: Learner, buffer: Replay, finishes_pieces: bool) -> None:
    kind = type(learner).__name__
    obstacles = {
        "buffer=her, which changes goals in the middle of an episode": isinstance(buffer, HindsightReplay),
        f"{kind}.finish_piece, which stores steps out of their order": finishes_pieces,
        f"{kind}.track, which algo/average_reward uses on single steps": learner.tracks_steps,
    }
    for obstacle in (name for name, applies in obstacles.items() if applies):
        raise RequestError(f"algo.memory does not work with {obstacle}. Leave one out, or try env.frame_stack.")


def from_a_rollout(length: int, columns: Tensors, inputs: Tensors) -> Tensors:
    """The rows are whole sequences, one after another."""
    columns, prefix = dict(columns), f"{MEMORY}."
    names = [name for name in columns if name.startswith(prefix)]
    before = {name.removeprefix(prefix): columns.pop(name)[::length] for name in names}
    obs, begins = (columns.pop(name).unflatten(0, (-1, length)) for name in ("obs", "begins"))
    histories = {"obs": Sequences(obs, before, begins)}
    if "next_obs" in columns:
        histories["next_obs"] = Sequences(
            obs, before, begins, successors=columns["next_obs"].unflatten(0, (-1, length))
        )
    return columns | histories  # type: ignore[return-value]


def from_replay(burn_in: int, columns: Tensors) -> Tensors:
    """Each column has a row for each sequence, as `Replay.sample` gives them."""
    columns = dict(columns)
    obs, begins, before = columns.pop("obs"), columns.pop("begins"), {ACTING: columns.pop(MEMORY)}
    next_obs, spans, weight = columns.pop("next_obs"), columns.pop("spans", None), columns.pop("is_real")
    weight = weight * columns.pop("weight").unsqueeze(1) if "weight" in columns else weight
    end = burn_in + weight.shape[1]  # the steps beyond it are for n-step returns
    histories = {
        "obs": Sequences(obs[:, :end], before, begins[:, :end], burn_in),
        "next_obs": Sequences(obs, before, begins, burn_in, next_obs, spans),
    }
    return {name: x.flatten(0, 1) for name, x in (columns | {"weight": weight}).items()} | histories  # type: ignore[return-value]
