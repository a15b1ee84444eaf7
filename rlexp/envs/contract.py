"""Naming the commonest ways in which a hand-written environment departs from Gymnasium's interface."""

import inspect
import traceback
from typing import Any

import gymnasium

from rlexp.core.errors import BadEnvValueError, RequestError


def require_spaces(env: gymnasium.Env[Any, Any], env_id: str) -> None:
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name, None), gymnasium.Space):
            raise RequestError(
                f"env={env_id} has {'no' if space is None else f'{type(space).__name__} as its'} {name}. "
                f"Set self.{name} to one of gymnasium.spaces in its __init__."
            )


def check_contract(env: gymnasium.Env[Any, Any], env_id: str) -> None:
    """What can be seen without a step, which on a robot is not free."""
    require_spaces(env, env_id)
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
        raise BadEnvValueError("the environment's reset did not return (observation, info), as Gymnasium's do")
    return result[0]


def refuse_old_step(error: ValueError) -> None:
    """The first wrapper round the environment is what meets its result, so the error is all there is to go by."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_code.co_name == "step" and str(error).endswith("(expected 5, got 4)"):
        raise BadEnvValueError(
            "the environment's step returned four values, as the old Gym's did, "
            "and not (observation, reward, terminated, truncated, info)"
        ) from error
