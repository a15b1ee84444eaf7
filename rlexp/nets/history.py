"""Observations together with what came before them. A learner hands these to its networks as it would plain rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

ACTING = "pi"
"""The name of the memory that chooses actions."""

Rows = Tensor | Sequence[Tensor]
"""Rows, or each field's own columns of them and then any mask's."""


@dataclass(eq=False)
class Recall:
    """One step. A network notes in `after` what each of its memories holds afterwards."""

    rows: Rows
    before: Mapping[str, Tensor]  # (B, its width) by the memory's name; zeros for one that is left out
    after: dict[str, Tensor] = field(default_factory=dict)

    @property
    def asked(self) -> Rows:
        return self.rows


@dataclass(frozen=True, eq=False)
class Sequences:
    """S runs of T steps. A network gives S·L rows, run after run, for the L steps that follow the burn-in.

    With `successors` it gives them for those observations instead. Each is seen with the memory as it was after its
    own step, or `spans` steps later, even if the episode ended there.
    """

    rows: Tensor  # (S, T, width)
    before: Mapping[str, Tensor]  # as for `Recall`, at the first step
    begins: Tensor  # (S, T): 1 where a step opens an episode, and the memory is cleared first
    burn_in: int = 0  # steps that only fill the memory
    successors: Tensor | None = None  # (S, L, width)
    spans: Tensor | None = None  # (S, L)

    @cached_property
    def flat_rows(self) -> Tensor:
        return self.rows.flatten(0, 1)

    @property
    def asked(self) -> Tensor:
        return (self.rows[:, self.burn_in :] if self.successors is None else self.successors).flatten(0, 1)


Observations = Rows | Recall | Sequences


def plain_rows(obs: Tensor | Sequences) -> Tensor:
    """(B, width): a batch's `obs` or `next_obs`, without the history that comes with it under a memory."""
    return obs if isinstance(obs, Tensor) else obs.asked
