"""Acting with a hierarchy: whose turn it is, towards which goal, and for how much longer."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from rlexp.agents.policy import Policy
from rlexp.core.env_spaces import Spaces
from rlexp.core.normalizer import ObservationNormalizer
from rlexp.core.state import Saved, Stateful
from rlexp.engines import Engine, Program, Tensors
from rlexp.learners import Network, State
from rlexp.nets.hierarchy import Hierarchy, aim

Explore = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
"""Given a level, which environments it chooses in, and its choices for all of them: what to take instead."""


class SubgoalStack(Stateful):
    """The paper's recursion as a state machine for each environment, since a call stack cannot be saved.

    A turn of a level is up to `limit` attempts at one goal. An attempt of level 0 is a step, and an attempt of
    any other is a whole turn of the level below.
    """

    saved = Saved(goal="goal", attempts="attempts", choosing="choosing")

    def __init__(self, hierarchy: Hierarchy, n_envs: int) -> None:
        levels = len(hierarchy.levels)
        self.top, self.limit, self.tolerance = levels - 1, hierarchy.attempts, hierarchy.goals.tolerances(levels)
        self.goal = np.zeros((n_envs, *self.tolerance.shape), np.float32)
        self.attempts = np.zeros((n_envs, levels), np.int64)  # finished in the present turn
        self.choosing = np.full(n_envs, self.top)  # this level and those below it begin an attempt at the next step

    def restart(self, envs: list[int]) -> None:
        self.attempts[envs], self.choosing[envs] = 0, self.top

    @property
    def beginning(self) -> np.ndarray:
        """(n_envs, levels): whether the next step is the first of each level's turn."""
        return (self.attempts == 0) & (np.arange(self.top + 1) <= self.choosing[:, None])

    def reached(self, achieved: np.ndarray) -> np.ndarray:
        """(n_envs, levels): whether φ(s) is at each level's goal."""
        return (np.abs(achieved[:, None] - self.goal) <= self.tolerance).all(2)

    def count_step(self, env: int, reached: list[bool], ended: bool = False) -> list[tuple[int, bool]]:
        """For each level whose attempt this step finished, from level 0 up: its count, and whether its turn stops."""
        finished = []
        for level in range(self.top + 1):
            count = int(self.attempts[env, level]) + 1
            stops = ended or count == self.limit or any(reached[level:])
            self.attempts[env, level], self.choosing[env] = 0 if stops else count, level
            finished.append((count, stops))
            if not stops:
                break
        return finished


class HierarchicalPolicy(Policy):
    """It holds each subgoal until that is reached or its attempts are spent, so it must be told of new episodes."""

    def __init__(
        self, network: Network, state: State, engine: Engine, spaces: Spaces, normalizer: ObservationNormalizer | None
    ) -> None:
        super().__init__(network, state, engine, spaces, normalizer)
        self._hierarchy: Hierarchy = network.module
        self._programs: dict[int, list[Program]] = {}
        self._playing: dict[int, tuple[SubgoalStack, np.ndarray]] = {}  # by number of rows; and which have stepped

    def prepare(self, n_envs: int, explore: bool = False) -> None:
        def choose(level: int, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            with torch.no_grad():
                return {}, {
                    "choice": self.network.eval.choose(self.network.spare(state), level, inputs["obs"], inputs["aim"])
                }

        if n_envs not in self._programs:
            blank = np.zeros((n_envs, self._hierarchy.goals.width), np.float32)
            inputs = {"obs": self.spaces.observation.rows(n_envs), "aim": aim(blank, blank)}
            self._programs[n_envs] = [
                self._engine.compile("the policy", partial(choose, level), self.state, inputs, light=True)
                for level in range(len(self._hierarchy.levels))
            ]

    def begin_episodes(self, n_envs: int, indices: Iterable[int]) -> None:
        if n_envs in self._playing:
            (subgoals, stepped), envs = self._playing[n_envs], list(indices)
            subgoals.restart(envs)
            stepped[envs] = False

    def reset(self) -> None:
        self._playing.clear()

    def _swap_memory(self, n_envs: int, new: Any) -> Any:
        old = self._playing.pop(n_envs, None)
        self._playing |= {} if new is None else {n_envs: new}
        return old

    def _act_once(self, rows: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.act(rows, rng)

    def act(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        n = len(rows)
        if n not in self._playing:
            self.prepare(n)
            self._playing[n] = SubgoalStack(self._hierarchy, n), np.zeros(n, bool)
        (subgoals, stepped), achieved = self._playing[n], self._hierarchy.goals.achieved(rows)
        for env, reached in enumerate(subgoals.reached(achieved).tolist()):
            if stepped[env]:
                subgoals.count_step(env, reached)
        stepped[:] = True
        return self.spaces.action.stretch(self.descend(subgoals, rows, achieved))

    def descend(
        self, subgoals: SubgoalStack, rows: np.ndarray, achieved: np.ndarray, explore: Explore | None = None
    ) -> np.ndarray:
        """Let each level that is due set the goal of the one below, and return level 0's actions in [−1, 1]."""
        goals, highest = self._hierarchy.goals, int(subgoals.choosing.max())
        if highest == subgoals.top:  # read at each attempt, since a task may move its goal
            due = subgoals.choosing == highest
            subgoals.goal[due, highest] = goals.desired(rows)[due]
        states = goals.states(rows) if self.normalizer is None else self.normalizer(goals.states(rows))
        for level in range(highest, -1, -1):
            program, due = self._programs[len(rows)][level], subgoals.choosing >= level
            program.inputs["obs"][...], program.inputs["aim"][...] = states, aim(subgoals.goal[:, level], achieved)
            chosen = program.run()["choice"].copy()
            chosen = chosen if explore is None else explore(level, due, chosen)
            if level:
                subgoals.goal[due, level - 1] = chosen[due]
        return chosen
