"""An actor and a critic for each level of a hierarchy. Level 0 acts, and each other sets goals for the one below."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlexp.core.env_spaces import Spaces
from rlexp.core.goal_space import GoalSettings, GoalSpace
from rlexp.nets.architecture import Architecture, Role
from rlexp.nets.encoder import Encoder
from rlexp.nets.policy import PolicyNetwork


def aim(goal: np.ndarray, achieved: np.ndarray) -> np.ndarray:
    """How a level is told its goal: where it is, and the way there from φ(s)."""
    return np.concatenate([goal, goal - achieved], axis=-1)


class _Level(nn.Module):
    def __init__(self, spaces: Spaces, architecture: Architecture, role: Role, others: int, outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder(spaces.observation, architecture.encoder)
        self.body = architecture.body(self.encoder.width + others, role)
        self.head = nn.Linear(self.body.width, outputs)

    def forward(self, obs: Tensor, *others: Tensor) -> Tensor:
        return self.head(self.body(torch.cat([self.encoder(obs), *others], dim=1)))


class Hierarchy(PolicyNetwork):
    """The actors, and all else that acting needs. It has no single forward pass, since subgoals outlive a step."""

    squashed = True

    def __init__(
        self, spaces: Spaces, architecture: Architecture, /, levels: int, attempts: int, goals: dict[str, Any]
    ) -> None:
        super().__init__()
        spaces.require_bounded_actions()
        self.goals, self.attempts = GoalSpace(spaces.observation, GoalSettings(**goals)), attempts
        self.action_widths = [spaces.action.width, *[self.goals.width] * (levels - 1)]
        self.levels = nn.ModuleList(
            _Level(spaces, architecture, "pi", 2 * self.goals.width, width) for width in self.action_widths
        )

    def complete_goals(self, make_env: Callable[[], Any]) -> None:
        """Ask the environment for a tolerance that was not given, and note it for the policy's file."""
        if self.goals.settings.tolerance is None:
            self.goals.settings = replace(self.goals.settings, tolerance=self.goals.measure_tolerance(make_env))
            self.blueprint["goals"] = asdict(self.goals.settings)

    def choose(self, level: int, obs: Tensor, aims: Tensor) -> Tensor:
        return self.levels[level](obs, aims).tanh()

    def choose_all(self, obs: Tensor, aims: Tensor) -> list[Tensor]:
        """Each argument is (levels, B, …)."""
        return [self.choose(level, obs[level], aims[level]) for level in range(len(self.levels))]


class BoundedCritics(nn.Module):
    """Q(s, g, a) in (−H, 0) for each level, where H is the number of attempts in a turn."""

    def __init__(self, spaces: Spaces, architecture: Architecture, actors: Hierarchy) -> None:
        super().__init__()
        self._attempts, self._action_widths = actors.attempts, actors.action_widths
        self.levels = nn.ModuleList(
            _Level(spaces, architecture, "qf", 2 * actors.goals.width + width, 1) for width in actors.action_widths
        )

    def forward(self, obs: Tensor, aims: Tensor, actions: Tensor | Sequence[Tensor]) -> Tensor:
        """(levels, B). Stored actions are padded to one width, and a level reads only its own columns."""
        outputs = [
            critic(obs[level], aims[level], actions[level][:, :width]).squeeze(1)
            for level, (critic, width) in enumerate(zip(self.levels, self._action_widths, strict=True))
        ]
        return -self._attempts * torch.stack(outputs).sigmoid()
