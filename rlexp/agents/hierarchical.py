"""Collecting for Hierarchical Actor-Critic (Levy et al., 2019): subgoal tests and both kinds of hindsight.

Departures: the environment alone ends episodes, so a top level that has reached its goal or spent its attempts
begins another turn. Updates follow `train_freq`, and need not wait for an episode's end. Termination, which the
paper's tasks lack, removes the bootstrap.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.agents.agent import Context
from rlexp.agents.off_policy import OffPolicyAgent
from rlexp.agents.subgoals import HierarchicalPolicy, SubgoalStack
from rlexp.buffers import Layout, Replay
from rlexp.buffers.levels import LevelReplay
from rlexp.core.checks import Count, Fraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.goal_space import Spread
from rlexp.core.goals import has_goals
from rlexp.core.state import Saved
from rlexp.core.transitions import Column, Step, Transitions
from rlexp.learners import Learner
from rlexp.nets.hierarchy import Hierarchy, aim

_SUBGOAL_NOISE = 0.03  # of half the goal's range, as in the paper


class HierarchicalAgent(OffPolicyAgent):
    saved = Saved(
        turns="_subgoals",
        testing="_testing",
        attempts="_attempts",
        began_at_goal="_began_at_goal",
        outcomes="_outcomes",
    )
    buffer: LevelReplay  # type: ignore[assignment]
    policy: HierarchicalPolicy

    def __init__(
        self,
        learner: Learner,
        context: Context,
        *,
        subgoal_test_rate: Fraction,
        random_rate: Fraction,
        subgoal_noise: Spread | None,
        hindsight_goals: Count,
        penalize_termination: bool,
        **settings: Any,
    ) -> None:
        hierarchy = learner.networks[learner.acts_with].module
        if not isinstance(hierarchy, Hierarchy):
            raise learner.refusal("has no levels for HierarchicalAgent to run", "Use algo=hac.")
        if context.normalize_reward:
            raise RequestError("HAC never learns from the environment's reward. Set env.normalize_reward=false.")
        if context.frame_stack > 1 and has_goals(context.spaces.observation):
            raise RequestError("HAC needs one goal in each observation. Set env.frame_stack=1.")
        hierarchy.complete_goals(context.make_env)
        make_buffer = partial(_level_replay, context.make_buffer, hierarchy)
        super().__init__(learner, replace(context, make_buffer=make_buffer), **settings)
        self.policy = HierarchicalPolicy(
            self.network, self.updater.state, context.engine, context.spaces, self.obs_normalizer
        )
        self._goals, self._test_rate, self._random_rate = hierarchy.goals, subgoal_test_rate, random_rate
        self._hindsight_goals, self._penalize_termination = hindsight_goals, penalize_termination
        self._subgoal_noise = np.full(self._goals.width, _SUBGOAL_NOISE, np.float32)
        if subgoal_noise is not None:
            self._subgoal_noise = self._goals.each("subgoal_noise", subgoal_noise) / self._goals.half_range

        self._subgoals = SubgoalStack(hierarchy, context.n_envs)
        each = (context.n_envs, len(hierarchy.levels))
        self._testing, self._began_at_goal = np.zeros(each, bool), np.zeros(each, bool)
        self._outcomes = np.zeros((len(hierarchy.levels), 2), np.int64)  # turns lost and won since the last log row
        codec, point = context.spaces.observation, Column((self._goals.width,))
        state, action = Column((codec.width,), codec.dtype.type), Column((max(hierarchy.action_widths),))
        columns = {"obs": state, "next_obs": state, "action": action, "achieved": point, "next_achieved": point}
        columns |= {"goal": point, "terminated": Column(dtype=bool), "failed": Column(dtype=bool)}
        # Each level's attempts in its present turn: (n_envs, levels, attempts, …).
        self._attempts: dict[str, np.ndarray] = {
            name: np.zeros((*each, hierarchy.attempts, *kind.shape), kind.dtype) for name, kind in columns.items()
        }

    def prepare(self) -> None:
        self.policy.prepare(self.context.n_envs)
        for phase in self.learner.phases:
            self.updater.prepare(phase, self.buffer, self.buffer.blank_draws(self.rows_per_update))

    def act(self, obs: np.ndarray) -> np.ndarray:
        if self.obs_normalizer is not None:
            self.obs_normalizer.see(obs)
        subgoals, achieved, states = self._subgoals, self._goals.achieved(obs), self._goals.states(obs)
        self._action = self.policy.descend(subgoals, obs, achieved, self._explore)
        np.copyto(self._began_at_goal, subgoals.reached(achieved), where=subgoals.beginning)
        for env, highest in enumerate(subgoals.choosing.tolist()):
            for level in range(highest + 1):
                at, goal = (env, level, subgoals.attempts[env, level]), subgoals.goal[env, level]
                self._note(at, obs=states[env], achieved=achieved[env], goal=goal)
        return self.context.spaces.action.stretch(self._action)

    def _explore(self, level: int, due: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        rng, testing = self._rng, self._testing[:, level]
        if level:
            tested = testing | (rng.random(len(due)) < (0.0 if self.warming_up else self._test_rate))
            self._testing[due, level - 1] = tested[due]
            noisy = (chosen + self._subgoal_noise * rng.standard_normal(chosen.shape, np.float32)).clip(-1.0, 1.0)
        else:
            noisy = chosen if self._noise is None else self._noise.perturb(chosen, rng)
        at_random = rng.random(len(due)) < (1.0 if self.warming_up else self._random_rate)
        if at_random.any():
            noisy[at_random & ~testing] = rng.uniform(-1.0, 1.0, chosen.shape)[at_random & ~testing]
        return np.where(testing[:, None], chosen, noisy)

    def _note(self, at: tuple[int, int, int], **values: Any) -> None:
        for name, value in values.items():
            self._attempts[name][at] = value

    def _store(self, rows: Transitions, step: Step) -> None:
        if step.finished and self._noise is not None:
            self._noise.restart([episode.env_index for episode in step.finished])
        subgoals, goals = self._subgoals, self._goals
        achieved, states = goals.achieved(step.next_obs), goals.states(step.next_obs)
        for env, reached in enumerate(subgoals.reached(achieved).tolist()):
            terminated = bool(step.terminated[env])
            ended = terminated or bool(step.truncated[env])
            succeeded = reached[-1] or bool(step.infos[env].get("is_success"))
            failed = self._penalize_termination and terminated and not succeeded
            missed_test = False  # by the level below
            for level, (count, stops) in enumerate(subgoals.count_step(env, reached, ended)):
                at, action = (env, level, count - 1), subgoals.goal[env, level - 1] if level else self._action[env]
                self._note(at, next_obs=states[env], next_achieved=achieved[env], terminated=terminated, failed=failed)
                self._attempts["action"][at][: len(action)] = action
                if missed_test:  # the row holds the subgoal as it was proposed
                    self._store_attempts(env, level, slice(count - 1, count), penalised=True)
                if level and not reached[level - 1]:  # hindsight: as if it had asked for where the level below got to
                    self._attempts["action"][at][: len(action)] = achieved[env]
                self._store_attempts(env, level, slice(count - 1, count))
                spent = count == subgoals.limit
                missed_test = spent and not reached[level] and bool(self._testing[env, level])
                if stops:
                    self._store_hindsight_goals(env, level, count)
                    if (reached[level] or spent or ended) and not self._began_at_goal[env, level]:
                        self._outcomes[level, int(reached[level] or (level == subgoals.top and succeeded))] += 1

    def _store_hindsight_goals(self, env: int, level: int, count: int) -> None:
        """The turn again, as if its goal had been where it ended, and then other places that it passed."""
        if self._hindsight_goals:
            ends = [count - 1, *self._rng.permutation(count - 1)[: self._hindsight_goals - 1].tolist()]
            goals = self._attempts["next_achieved"][env, level, ends].repeat(count, axis=0)
            self._store_attempts(env, level, np.arange(len(goals)) % count, goals)

    def _store_attempts(
        self, env: int, level: int, which: slice | np.ndarray, goals: np.ndarray | None = None, penalised: bool = False
    ) -> None:
        """The reward is 0 at the goal, −H for a penalty, and otherwise −1. The first two end the bootstrap."""
        kept = {name: column[env, level, which] for name, column in self._attempts.items()}
        goals = kept["goal"] if goals is None else goals
        reached = (np.abs(kept["next_achieved"] - goals) <= self._subgoals.tolerance[level]).all(1)
        penalty = (kept["failed"] & ~reached) | penalised
        rows = {name: kept[name] for name in ("obs", "action", "next_obs")}
        rows["reward"] = np.where(penalty, -self._subgoals.limit, reached - 1.0)
        rows["terminated"] = reached | penalty | kept["terminated"]
        rows["aim"], rows["next_aim"] = aim(goals, kept["achieved"]), aim(goals, kept["next_achieved"])
        self.buffer.levels[level].add(rows)

    def abandon_episodes(self, env_indices: list[int]) -> None:
        super().abandon_episodes(env_indices)
        self._subgoals.restart(env_indices)

    def metrics(self) -> dict[str, float]:
        outcomes, self._outcomes[:] = self._outcomes.tolist(), 0
        return super().metrics() | {
            f"rollout/level{level}_success_rate": won / (won + lost)
            for level, (lost, won) in enumerate(outcomes)
            if won + lost
        }


def _level_replay(make_buffer: Callable[..., Replay], hierarchy: Hierarchy, layout: Layout) -> LevelReplay:
    actions, aims = gym.Box(-1.0, 1.0, (max(hierarchy.action_widths),)), Column((2 * hierarchy.goals.width,))
    spaces = Spaces(layout.spaces.observation.space, actions)
    layout = replace(layout, spaces=spaces, extras={"aim": aims, "next_aim": aims})

    def make_level(**changes: Any) -> Replay:
        level = make_buffer(layout, **changes)
        if type(level) is not Replay or level.n_step > 1:
            raise RequestError("HAC relabels its own rows, one attempt each. Use buffer=uniform and buffer.n_step=1.")
        return level

    return LevelReplay(make_level, len(hierarchy.levels))
