"""Several Gymnasium environments in this process, played one after another."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rlexp.core.env_spaces import Spaces
from rlexp.core.tree import Tree
from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.runner import EnvRunner, PreResetCalls
from rlexp.envs.wrappers import Pitfall, time_limit

Outcome = tuple[float, bool, bool, dict[str, Any]]
"""A step's reward, whether it terminated, whether it was truncated, and its info."""
Totals = tuple[float, int, dict[str, float]]
"""An episode's return, length and figures so far."""
Starts = Mapping[int, tuple[int, PreResetCalls]]
"""By environment: an episode's seed, and what it is told before it begins."""


class Facts(NamedTuple):
    """About the first environment."""

    spaces: Spaces
    stages: list[str]
    pitfalls: list[Pitfall]
    time_limit: int


class Runners:
    """Each array has a row for each environment."""

    def __init__(self, recipe: EnvRecipe, makers: Iterable[Callable[[], EnvRunner]]) -> None:
        with ExitStack() as opened:
            self.each = [opened.enter_context(closing(make())) for make in makers]
            self._as_made = [runner.layer_states() for runner in self.each]
            first = self.each[0]
            self.facts = Facts(first.spaces, first.stages, recipe.pitfalls(first.env), time_limit(first.env))
            self._opened = opened.pop_all()

    @classmethod
    def of(cls, recipe: EnvRecipe, count: int, record: bool = False, render_mode: str | None = None) -> "Runners":
        """Only the first one renders."""
        return cls(recipe, (partial(recipe.runner, None if i else render_mode, record) for i in range(count)))

    def reset(self, starts: Starts, obs: np.ndarray) -> None:
        for i, (seed, calls) in starts.items():
            self.each[i].reset(seed, obs[i], calls)

    def step(
        self, playing: Sequence[int], actions: np.ndarray, next_obs: np.ndarray, whole_infos: bool = True
    ) -> list[Outcome]:
        """Without `whole_infos`, an info may hold only what rlexp reads itself."""
        return [self.each[i].step(actions[i], next_obs[i]) for i in playing]

    def totals(self, i: int) -> Totals:
        return self.each[i].total_reward, self.each[i].length, self.each[i].totals

    def rewind(self) -> None:
        """Put whatever outlives an episode back as it was made."""
        for runner, states in zip(self.each, self._as_made, strict=True):
            runner.restore_layers(states)

    def state_dict(self) -> list[Tree]:
        return [runner.state_dict() for runner in self.each]

    def replay(self, states: list[Tree], last_obs: np.ndarray) -> list[bool]:
        return [runner.replay(state, obs) for runner, state, obs in zip(self.each, states, last_obs, strict=True)]

    def close(self) -> None:
        self._opened.close()
