"""`env.wrappers`: applying them, and pointing out those that spoil a result."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.core.imports import Blueprint, check_arguments, locate, with_tuples

Env = gymnasium.Env[Any, Any]


def layers(env: Env) -> Iterator[Any]:
    """From the outermost wrapper to the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def time_limit(env: Env) -> int:
    """The longest among its layers, or 0."""
    limits = (layer._max_episode_steps for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit))
    return max(limits, default=0)


def located(wrapper: str | Blueprint) -> Blueprint:
    """Its arguments, and as `_target_` the class itself."""
    arguments = {"_target_": wrapper} if isinstance(wrapper, str) else dict(wrapper)
    arguments.pop("_partial_", None)
    if "_target_" not in arguments:
        raise RequestError(f"Each of env.wrappers is module.Class or has a _target_, unlike {wrapper}.")
    return dict(live.resolved(arguments)) | {"_target_": locate(arguments["_target_"])}


def wrap(env: Env, wrapper: str | Blueprint) -> Env:
    arguments = located(wrapper)
    wrapper_class = arguments.pop("_target_")
    name = getattr(wrapper_class, "__name__", wrapper_class)
    check_arguments(wrapper_class, f"the wrapper {name}", arguments, given=1)
    if not _is_gymnasiums(wrapper_class):
        wrapped = wrapper_class(env, **with_tuples(arguments) | _functions_among(wrapper_class, arguments))
    else:
        arguments = _as_annotated(wrapper_class, arguments)
        try:
            wrapped = wrapper_class(env, **arguments)
        except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
            raise RequestError(
                f"The wrapper {name} does not fit: {str(error).rstrip('.')}. Change its entry in env.wrappers."
            ) from error
    if not isinstance(wrapped, gymnasium.Env):
        raise RequestError(
            f"The wrapper {name} gave {type(wrapped).__name__}, which is no environment. "
            "Each of env.wrappers takes one Gymnasium environment and returns one."
        )
    return wrapped


def _is_gymnasiums(creator: Any) -> bool:
    """Whether it is Gymnasium's code that takes the arguments, as it also is for a subclass with no `__init__`."""
    constructor = inspect.getattr_static(creator, "__init__")
    return isinstance(creator, type) and getattr(constructor, "__module__", "").startswith("gymnasium.")


def _as_annotated(creator: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Gymnasium insists on tuples, arrays, functions and spaces, where a config has only lists and mappings."""
    parameters = inspect.signature(creator).parameters
    return {name: _converted(value, str(parameters.get(name))) for name, value in arguments.items()}


def _functions_among(creator: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that name a `_target_` where the annotation asks for a function."""
    named = {name: value for name, value in arguments.items() if isinstance(value, dict) and "_target_" in value}
    parameters = inspect.signature(creator).parameters if named else {}
    return {name: _converted(x, "Callable") for name, x in named.items() if "Callable" in str(parameters.get(name))}


def _converted(value: Any, parameter: str) -> Any:
    """`parameter` is as a signature prints it, since many of Gymnasium's annotations cannot be evaluated."""
    if isinstance(value, dict) and "_target_" in value:
        arguments = located(value)
        target = arguments.pop("_target_")
        if "Callable" in parameter:
            return partial(target, **with_tuples(arguments))
        check_arguments(target, str(value["_target_"]), arguments)
        return target(**(_as_annotated(target, arguments) if _is_gymnasiums(target) else with_tuples(arguments)))
    if "Callable" in parameter and isinstance(value, str):
        raise RequestError(f"A wrapper's function is written as {{_target_:module.function}}, unlike {value}.")
    value = with_tuples(value)
    if isinstance(value, list) and "tuple" in parameter:
        return tuple(value)
    return np.array(value) if isinstance(value, list) and "array" in parameter.lower() else value


class Pitfall(NamedTuple):
    message: str
    only_scores: bool  # the wrapper does no harm in training, if evaluation is without it


_NOT_SAVED = "keeps running statistics that neither the policy nor a checkpoint holds"
_UNWRAPPED = "or score without it: 'eval.env.wrappers=[…]'"
_CLIPS = Pitfall(f"clips the returns that are reported. Use env.clip_reward=true in its place, {_UNWRAPPED}.", True)
_LIVES = Pitfall(f"makes each life count as a game. Use env.atari.terminal_on_life_loss instead, {_UNWRAPPED}.", True)
_PITFALLS = {
    "NormalizeObservation": Pitfall(
        f"{_NOT_SAVED}, so a loaded policy or a resumed run will act differently. "
        "Use env.normalize_obs=true in its place.",
        False,
    ),
    "NormalizeReward": Pitfall(
        f"rescales the returns that are reported, and {_NOT_SAVED}. Use env.normalize_reward=true in its place.", False
    ),
    "ClipReward": _CLIPS,
    "ClipRewardEnv": _CLIPS,
    "EpisodicLifeEnv": _LIVES,
    "RewardWrapper": Pitfall(
        "changes the returns that are reported. To change only what is learned, "
        f"use env.normalize_reward or env.clip_reward, {_UNWRAPPED}.",
        True,
    ),
}
"""By the name of a wrapper's class or of its nearest base. Those that end in `Env` are Stable-Baselines3's."""


def pitfalls(env: Env, has_wrappers: bool) -> list[Pitfall]:
    """Without `env.wrappers`, whatever changes the rewards is part of the task."""
    found = []
    for layer in layers(env):
        pitfall = next((_PITFALLS[kind.__name__] for kind in type(layer).__mro__ if kind.__name__ in _PITFALLS), None)
        if isinstance(layer, gymnasium.wrappers.AtariPreprocessing) and layer.terminal_on_life_loss:
            pitfall = _LIVES
        if pitfall is not None and (has_wrappers or not pitfall.only_scores):
            found.append(pitfall._replace(message=f"The wrapper {type(layer).__name__} {pitfall.message}"))
    return found
