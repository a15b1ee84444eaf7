"""What an algorithm needs to know about an environment."""

from typing import Any

from gymnasium import spaces as gym

from rlexp.core.actions import ActionCodec
from rlexp.core.errors import RequestError
from rlexp.core.observations import ObservationCodec
from rlexp.core.spaces import build_space, describe_space
from rlexp.core.tree import Tree


class UnfitSpaceError(RequestError):
    """The algorithm cannot work with this environment's spaces."""


class Spaces:
    """The observation and action spaces, with their encodings as rows."""

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.observation = ObservationCodec(observation_space)
        self.action = ActionCodec(action_space)

    def __str__(self) -> str:
        return f"observations {self.observation.space} and actions {self.action.space}"

    def matches(self, other: "Spaces") -> bool:
        mine, theirs = self.describe(), other.describe()
        return all(build_space(mine[role]) == build_space(theirs[role]) for role in mine)

    def describe(self) -> Tree:
        return {"observation": describe_space(self.observation.space), "action": describe_space(self.action.space)}

    @classmethod
    def from_description(cls, description: Tree) -> "Spaces":
        return cls(build_space(description["observation"]), build_space(description["action"]))

    def require_bounded_actions(self) -> None:
        if not self.action.continuous:
            raise UnfitSpaceError(f"It needs continuous actions, and these are {self.action.space}.")
        if not self.action.bounded:
            raise UnfitSpaceError(
                f"It scales actions to their bounds, and {self.action.space} is unbounded. "
                "Give the environment finite bounds."
            )

    def require_one_discrete_action(self) -> int:
        """Return the number of actions."""
        if len(self.action.choices) != 1:
            raise UnfitSpaceError(f"It needs Discrete actions, and these are {self.action.space}.")
        return self.action.choices[0]
