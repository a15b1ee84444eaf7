"""Naming the commonest ways in which a hand-written environment departs from Gymnasium's interface."""

import inspect
from typing import Any

import gymnasium

from rlexp.core.errors import BadEnvValueError, RequestError


def check_contract(env: gymnasium.Env[Any, Any], env_id: str) -> None:
    """What can be seen without a step, which on a robot is not free."""
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name, None), gymnasium.Space):
            raise RequestError(
                f"env={env_id} has {'no' if space is None else f'{type(space).__name__} as its'} {name}. "
                f"Set self.{name} to one of gymnasium.spaces in its __init__."
            )
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=0, options=None)
    except TypeError:
        raise RequestError(
            f"The reset of env={env_id} does not take seed and options. Write it as "
            "reset(self, *, seed=None, options=None), and call super().reset(seed=seed) first."
        ) from None


def first_observation(result: Any) -> Any:
    """From what `reset` returned. The old Gym gave the observation alone, whose first number would pass for it."""
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
        raise BadEnvValueError(
            "the environment's reset did not return (observation, info), as Gymnasium's do; "
            "their step returns (observation, reward, terminated, truncated, info)"
        )
    return result[0]
