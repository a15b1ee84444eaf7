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

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any], masked: bool = False) -> None:
        """If `masked`, each row of observations ends with its action mask."""
        self.action, self.masked = ActionCodec(action_space), masked
        if masked and self.action.continuous:
            raise RequestError(f"env.action_masks needs discrete actions, and these are {action_space}. Leave it out.")
        self.observation = ObservationCodec(observation_space, sum(self.action.choices) * masked)

    def __str__(self) -> str:
        masks = " with env.action_masks=true" * self.masked
        return f"observations {self.observation.space} and actions {self.action.space}{masks}"

    def matches(self, other: "Spaces") -> bool:
        mine, theirs = self.describe(), other.describe()
        same = all(build_space(mine[role]) == build_space(theirs[role]) for role in ("observation", "action"))
        return same and self.masked == other.masked

    def describe(self) -> Tree:
        spaces = {"observation": describe_space(self.observation.space), "action": describe_space(self.action.space)}
        return spaces | ({"masked": True} if self.masked else {})

    @classmethod
    def from_description(cls, description: Tree) -> "Spaces":
        masked = bool(description.get("masked"))
        return cls(build_space(description["observation"]), build_space(description["action"]), masked)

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
