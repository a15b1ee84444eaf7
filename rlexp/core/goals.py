"""Gymnasium's goal convention: where an observation row holds its goals, and what the environment says of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.core.errors import RequestError
from rlexp.core.observations import ObservationCodec
from rlexp.core.streams import GLOBAL_GENERATORS

_KEYS = ("achieved_goal", "desired_goal")

Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A float32 for each pair of an achieved and a desired goal."""


def has_goals(codec: ObservationCodec) -> bool:
    return isinstance(codec.space, gym.Dict) and all(key in codec.space.spaces for key in _KEYS)


class GoalColumns:
    """The two goals in an observation row. They are encoded alike, so one can be copied over the other."""

    def __init__(self, codec: ObservationCodec) -> None:
        fields = {field.path: field for field in codec.fields}
        forms = [
            (field.kind, field.space.shape, None if field.lowest is None else field.lowest.tolist())
            for field in (fields.get((key,)) for key in _KEYS)
            if field is not None
        ]
        if len(forms) < 2 or forms[0] != forms[1]:
            raise RequestError(
                f"achieved_goal and desired_goal must be arrays of one shape and kind, unlike in {codec.space}. "
                "Change the environment, or add a wrapper in env.wrappers."
            )
        self.field = fields[_KEYS[1:]]
        self.achieved, self.desired = fields[_KEYS[:1]].columns, self.field.columns
        self._packed = codec.has_image and self.field.kind != "image"

    def decode(self, columns: np.ndarray) -> np.ndarray:
        """From (B, a goal's columns) to B goals in the environment's own shape and type."""
        space, lowest = self.field.space, self.field.lowest
        values = np.ascontiguousarray(columns).view(np.float32) if self._packed else columns
        values = values if lowest is None else values + lowest
        return values.reshape(len(values), *(space.shape or ())).astype(space.dtype)


class GoalRules:
    """An environment's `compute_reward` and, if it has one, `compute_terminated`, for many goals at once."""

    def __init__(self, make_env: Callable[[], Any], remedy: str) -> None:
        self._remedy = remedy
        with GLOBAL_GENERATORS.seeded(0):
            env = make_env()
            observation = env.reset(seed=0)[0]
        self.example = np.array([observation[key] for key in _KEYS])  # (2, …) achieved, desired
        reward = self._rule(env, "compute_reward")
        if reward is None:
            raise RequestError(f"The environment has no compute_reward(achieved_goal, desired_goal, info). {remedy}")
        self.reward: Rule = reward
        self.terminated = self._rule(env, "compute_terminated")

    def _rule(self, env: Any, name: str) -> Rule | None:
        """Many environments answer for one goal only, and some give a single wrong answer for a batch."""
        if not env.has_wrapper_attr(name):
            return None
        method = env.get_wrapper_attr(name)

        def one_by_one(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
            return np.array([method(a, d, {}) for a, d in zip(achieved, desired, strict=True)], np.float32).ravel()

        def together(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
            return np.asarray(method(achieved, desired, np.full(len(achieved), {})), np.float32)

        # More pairs than any axis of a goal is long, so that a sum over the wrong axis shows in the shape.
        pairs = np.arange(max(self.example.shape) + 3)
        achieved, desired = self.example[pairs % 2], self.example[pairs // 2 % 2]
        try:
            expected = one_by_one(achieved, desired)
        except NotImplementedError:
            return None
        except KeyError as error:
            raise RequestError(f"{name} reads {error} from info, and gets an empty one. {self._remedy}") from error
        if expected.shape != pairs.shape:
            raise RequestError(
                f"{name} gives {expected.size // pairs.size} numbers for one goal of shape {self.example.shape[1:]}. "
                "It must give one, so env.wrappers must leave the goals as they are."
            )
        try:
            answers = together(achieved, desired)
        except (ValueError, TypeError, IndexError, AttributeError):
            return one_by_one
        return together if answers.shape == expected.shape and np.allclose(answers, expected) else one_by_one
