"""`env.action_masks` for one environment: whichever way it offers its mask, the info comes to hold it."""

from collections.abc import Callable
from typing import Any

import gymnasium

from rlexp.core.errors import BadEnvValueError
from rlexp.core.masks import MASK, MASK_METHOD, NOT_OFFERED, has_mask, without_mask
from rlexp.envs.contract import first_observation
from rlexp.envs.wrappers import Env, layers


def mask_method(env: Env) -> Callable[[], Any] | None:
    """The outermost layer's. A `TensorEnv`'s takes a state, and that class puts the result in its info itself."""
    offering = (layer for layer in layers(env) if not getattr(layer, "takes_states", False))
    return next(
        (getattr(layer, MASK_METHOD) for layer in offering if callable(getattr(layer, MASK_METHOD, None))), None
    )


def remapping(env: Env) -> str | None:
    """A warning, if a wrapper changes actions on their way to the layer that the mask speaks for."""
    below = next((layer.env for layer in layers(env) if isinstance(layer, ActionMasks)), None)
    for layer in layers(below) if below is not None else ():
        if callable(getattr(layer, MASK_METHOD, None)):
            return None
        if isinstance(layer, gymnasium.ActionWrapper):
            return (
                f"The wrapper {type(layer).__name__} changes actions, but the mask comes from inside it, "
                f"so a forbidden action may get through. Give the wrapper an {MASK_METHOD}() for its own actions."
            )
    return None


class ActionMasks(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The method comes first, then the observation, which loses the mask, and then the info."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._method, self._in_observation = mask_method(env), has_mask(env.observation_space)
        self.observation_space = without_mask(env.observation_space)
        self._mask: Any = None

    def action_masks(self) -> Any:
        return self._mask

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        return self._moved(first_observation(result), result[1], False)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._moved(observation, info or {}, terminated)
        return observation, reward, terminated, truncated, info

    def _moved(self, observation: Any, info: dict[str, Any], terminated: bool) -> tuple[Any, dict[str, Any]]:
        in_observation = self._in_observation and isinstance(observation, dict) and MASK in observation
        if self._method is not None:
            self._mask = self._method()
        elif in_observation or MASK in info:
            self._mask = (observation if in_observation else info)[MASK]
        elif not terminated:  # after which none is needed
            raise BadEnvValueError(NOT_OFFERED)
        if in_observation and not has_mask(self.observation_space):
            observation = {key: part for key, part in observation.items() if key != MASK}
        return observation, info | {MASK: self._mask}
