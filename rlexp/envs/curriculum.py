"""A staged curriculum: train on a task's first stage, and move up as the success rate allows.

A task names its stages in the attribute `stages`, and each step's `info["stages_done"]` names those that hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from rlexp.core.checks import Count, Fraction, Positive, PositiveCount
from rlexp.core.errors import BadEnvValueError, RequestError, suggest
from rlexp.core.tree import Tree

STAGES_DONE = "stages_done"


@dataclass(frozen=True)
class CurriculumSettings:
    threshold: Fraction = 0.6  # the success rate above which training moves up
    window: PositiveCount = 100  # each episode moves the rate by 1/window of the way to its outcome
    restart_every_n_steps: Count = 0  # back to the first stage after this many steps beyond it; 0 is never
    reward_base: Positive = 7.0  # stage j pays this to the power j − 1
    normalize_rewards: bool = False  # divide by the sum over all stages
    skip: list[str] = field(default_factory=list)  # stages to leave out
    staged: bool = True  # false begins at the last stage

    def stages_of(self, env: gymnasium.Env[Any, Any]) -> list[str]:
        offered = env.get_wrapper_attr("stages") if env.has_wrapper_attr("stages") else None
        if not (isinstance(offered, list | tuple) and offered and all(isinstance(name, str) for name in offered)):
            raise RequestError(
                "env.curriculum needs an environment whose attribute `stages` lists its stages' names, in order. "
                "Add that, or set env.curriculum=null. env=Courier is an example."
            )
        for name in set(self.skip) - set(offered):
            raise RequestError(
                f"env.curriculum.skip names {name}.{suggest(name, offered)} The stages are: {', '.join(offered)}."
            )
        if not (stages := [name for name in offered if name not in self.skip]):
            raise RequestError("env.curriculum.skip leaves no stage to train on. Keep at least one.")
        return stages


class Staged(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays each stage once, on top of the task's own reward, and ends the episode when the current one is done.

    The current stage is the last until `set_stage` says otherwise, so evaluation always plays the whole task.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], settings: CurriculumSettings) -> None:
        super().__init__(env)
        self.stages = settings.stages_of(env)
        payments = [settings.reward_base**j for j in range(len(self.stages))]
        scale = sum(payments) if settings.normalize_rewards else 1.0
        self._payments = {name: payment / scale for name, payment in zip(self.stages, payments, strict=True)}
        self._current = self.stages[-1]
        self._unpaid: list[str] = []

    def set_stage(self, name: str) -> None:
        self._current = name

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._unpaid = self.stages[: self.stages.index(self._current) + 1]
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        done = info.get(STAGES_DONE)
        if not isinstance(done, list | tuple | set | frozenset):
            raise BadEnvValueError(f'env.curriculum needs info["{STAGES_DONE}"], a list of stage names, at each step')
        reward = np.asarray(reward).item() + sum(self._payments[name] for name in self._unpaid if name in done)
        self._unpaid = [name for name in self._unpaid if name not in done]
        success = self._current in done
        return observation, reward, terminated or success, truncated, info | {"is_success": success}


class Curriculum:
    """The one state that all training environments share. Each takes up the stage at its next reset."""

    def __init__(self, settings: CurriculumSettings, stages: Sequence[str]) -> None:
        self._settings, self._stages = settings, list(stages)
        self._first = 0 if settings.staged else len(stages) - 1
        self._index, self.success_rate, self._steps_left = self._first, 0.0, settings.restart_every_n_steps

    @property
    def stage(self) -> str:
        return self._stages[self._index]

    def count_steps(self, steps: int) -> None:
        if self._index > self._first:
            self._steps_left = max(0, self._steps_left - steps)

    def end_episode(self, stage: str, success: bool) -> bool:
        """Whether the stage changes. An episode that was set another `stage` says nothing about this one."""
        settings, before = self._settings, self._index
        if stage == self.stage:
            self.success_rate += (success - self.success_rate) / settings.window
        if settings.restart_every_n_steps and not self._steps_left:
            self._index, self.success_rate = self._first, settings.threshold / 2
            self._steps_left = settings.restart_every_n_steps
        elif self.success_rate > settings.threshold and self._index < len(self._stages) - 1:
            self._index, self.success_rate = self._index + 1, 0.0
        return self._index != before

    def metrics(self) -> dict[str, Any]:
        values = {
            "current_stage": self.stage,
            "current_stage_id": self._index + 1,
            "current_success_rate": self.success_rate,
        } | ({"steps_until_reset": self._steps_left} if self._settings.restart_every_n_steps else {})
        return {f"curriculum/{name}": value for name, value in values.items()}

    def state_dict(self) -> Tree:
        return {"index": self._index, "success_rate": self.success_rate, "steps_left": self._steps_left}

    def load_state_dict(self, state: Tree) -> None:
        self._index, self.success_rate, self._steps_left = state["index"], state["success_rate"], state["steps_left"]
