"""Hindsight experience replay (Andrychowicz et al., 2017).

Departure: rows get their new goals when they are drawn, and not when they are stored, as in Stable-Baselines3.
"""

import logging
from collections.abc import Mapping
from typing import Literal

import numpy as np

from rlexp.buffers.placement import require_host_memory
from rlexp.buffers.replay import Replay
from rlexp.buffers.table import Draws, Layout
from rlexp.core.arrays import Array
from rlexp.core.checks import PositiveCount
from rlexp.core.errors import RequestError, RunError
from rlexp.core.goals import GoalColumns, GoalRules, has_goals
from rlexp.core.state import Tree
from rlexp.core.transitions import Transitions

log = logging.getLogger(__name__)


class HindsightReplay(Replay):
    """Of every `n_sampled_goal` + 1 rows in a batch, all but one aim at a goal that their episode went on to achieve.

    An episode enters the ring whole when it ends, so a row's future is the rows after it, which outlive it.
    Goals and rewards are worked out on the host, where the environment is, and are part of the draws.
    """

    def __init__(
        self,
        layout: Layout,
        *,
        capacity: PositiveCount = 1_000_000,
        n_step: PositiveCount = 1,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        goal_selection_strategy: Literal["future", "final"] = "future",
        n_sampled_goal: PositiveCount = 4,
        longest_episode: PositiveCount = 1000,
    ) -> None:
        codec = layout.spaces.observation
        if not has_goals(codec) or layout.make_env is None:
            raise RequestError(
                "buffer=her needs a goal environment, whose observations are a Dict with achieved_goal and "
                f"desired_goal, unlike {codec.space}. Use buffer=uniform, or try env=PointReach."
            )
        if n_step > 1:
            raise RequestError("buffer.n_step must be 1 with buffer=her: later actions were chosen for another goal.")
        if layout.frame_stack > 1:
            raise RequestError("buffer=her needs one goal in each observation. Set env.frame_stack=1.")
        if layout.next_action:
            raise RequestError(
                "buffer=her cannot give next actions, which were chosen for another goal. Use algo/bootstrap=max."
            )
        self._goals = GoalColumns(codec)
        self._rules = GoalRules(layout.make_env, "buffer=her needs rewards that follow from the two goals alone.")
        super().__init__(layout, capacity=capacity, device=device)
        self._final, self._per_real_row = goal_selection_strategy == "final", n_sampled_goal
        self._longest = longest_episode
        goal_width = self._goals.achieved.stop - self._goals.achieved.start
        require_host_memory(capacity * goal_width * codec.dtype.itemsize)
        self._hindsight: dict[str, np.ndarray] = {
            "achieved": np.zeros((capacity, goal_width), codec.dtype),  # by the row's step
            "later_rows": np.zeros(capacity, np.int32),  # of its episode
        }
        self._unfinished: dict[int, list[Transitions]] = {}  # by episode id, a row each

    def reset(self) -> None:
        super().reset()
        self._unfinished.clear()

    def add(self, rows: Mapping[str, np.ndarray]) -> None:
        ended = (rows["terminated"] + rows["truncated"]).tolist()
        for i, episode in enumerate(rows["episode_id"].tolist()):
            steps = self._unfinished.setdefault(episode, [])
            steps.append(Transitions({name: column[i : i + 1].copy() for name, column in rows.items()}))
            if ended[i] or len(steps) >= self._longest:
                self._add_episode(Transitions.join(self._unfinished.pop(episode)))

    extend = add

    def _add_episode(self, rows: Transitions) -> None:
        if self.added == 0:
            self._compare_rewards(rows)
        values = {"achieved": rows["next_obs"][:, self._goals.achieved], "later_rows": np.arange(rows.size)[::-1]}
        done = 0
        while done < rows.size:  # in pieces that stop at the ring's end, since `Replay.add` would come back here
            start = self.added % self.capacity
            piece = slice(done, min(rows.size, done + self.capacity - start))
            for name, column in values.items():
                self._hindsight[name][start : start + piece.stop - done] = column[piece]
            super().add(rows.select(piece))
            done = piece.stop

    def _compare_rewards(self, rows: Transitions) -> None:
        goals = self._goals
        pairs = goals.decode(rows["next_obs"][:, goals.achieved]), goals.decode(rows["obs"][:, goals.desired])
        if not np.allclose(self._rules.reward(*pairs), rows["reward"], rtol=1e-3, atol=1e-4):
            log.warning(
                "compute_reward disagrees with the first episode's rewards, so relabelled rows pay on another scale "
                "than real ones. A wrapper that changes rewards or goals needs a compute_reward of its own."
            )

    def _relabelled(self, batch_size: int) -> int:
        return batch_size - batch_size // (self._per_real_row + 1)

    def blank_draws(self, batch_size: int) -> Draws:
        count, achieved = self._relabelled(batch_size), self._hindsight["achieved"]
        return {
            **super().blank_draws(batch_size),
            "goal": np.zeros((count, achieved.shape[1]), achieved.dtype),
            "reward": np.zeros(count, np.float32),
            "terminated": np.zeros(count, np.float32),
        }

    def draw(self, batch_size: int, remaining: float = 1.0) -> Draws:
        """`goal`, `reward` and `terminated` are for the first rows of `index`."""
        index, kept = super().draw(batch_size)["index"], self._hindsight
        rows = index[: self._relabelled(batch_size)]
        ahead = kept["later_rows"].take(rows)
        if not self._final:  # the row's own step counts as its future
            ahead = (self._rng.random(len(rows)) * (ahead + 1)).astype(np.int64)
        goal = kept["achieved"].take((rows + ahead) % self.capacity, axis=0)
        pairs = self._goals.decode(kept["achieved"].take(rows, axis=0)), self._goals.decode(goal)
        reward = self._rules.reward(*pairs)
        if not np.isfinite(reward).all():
            raise RunError("compute_reward gave NaN or infinity for a goal that was achieved. Mend the environment.")
        terminated = np.zeros_like(reward) if self._rules.terminated is None else self._rules.terminated(*pairs)
        return {"index": index, "goal": goal, "reward": reward, "terminated": terminated}

    def sample(self, draws: Draws) -> dict[str, Array]:
        batch, rows = super().sample(draws), slice(len(draws["goal"]))  # a gather's results are copies
        for name in ("obs", "next_obs"):
            batch[name][rows, self._goals.desired] = draws["goal"]
        batch["reward"][rows] = draws["reward"]
        # A terminal row is its episode's last, so its new goal is the one it achieved, and it stays terminal.
        batch["terminated"][rows] = (batch["terminated"][rows] + draws["terminated"]).clip(0.0, 1.0)
        batch["discount"] = self._gamma * (1 - batch["terminated"])
        return batch

    def state_dict(self) -> Tree:
        return super().state_dict() | {
            "hindsight": {name: column[: self.size] for name, column in self._hindsight.items()},
            "unfinished": [dict(Transitions.join(steps)) for steps in self._unfinished.values()],
        }

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        for name, column in self._hindsight.items():
            column[: self.size] = state["hindsight"][name]
        self._unfinished.clear()
        for rows in state["unfinished"]:
            self.add(rows)
