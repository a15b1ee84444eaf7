"""How to make one environment."""

import importlib
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from rlexp.core.checks import PositiveCount
from rlexp.core.errors import RequestError, suggest
from rlexp.core.imports import Blueprint, locate, make_current_folder_importable
from rlexp.envs.box2d import replayable

Env = gymnasium.Env[Any, Any]

_EXTRA_FOR_PACKAGE = {"box2d": "box2d", "mujoco": "mujoco", "ale": "atari", "pygame": "classic-control"}


@dataclass(frozen=True)
class EnvRecipe:
    """A Gymnasium id, with `module:` in front if a module must be imported to register it."""

    id: str
    n_envs: PositiveCount = 1
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str | Blueprint] = field(default_factory=list)
    max_episode_steps: PositiveCount | None = None
    normalize_obs: bool = False  # both are done by the agent, so that the statistics travel with the policy
    normalize_reward: bool = False
    info_keys: list[str] = field(default_factory=list)

    def make(self, render_mode: str | None = None) -> Env:
        kwargs = self.kwargs | ({"render_mode": render_mode} if render_mode else {})
        name = self._register()
        try:
            self._check_kwargs(name, kwargs)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*latest versioned environment.*")
                # rlexp checks every observation itself, with the step that it came from.
                env = gymnasium.make(name, self.max_episode_steps, disable_env_checker=True, **kwargs)
        except gymnasium.error.Error as error:
            raise self.explain(error) from error
        env = replayable(env)
        for wrapper in self.wrappers:
            env = _wrap(env, wrapper)
        return env

    def _register(self) -> str:
        """Import whatever registers the id, and return the id without its module."""
        module, _, name = self.id.rpartition(":")
        module = module or ("ale_py" if name.startswith("ALE/") else "")
        if module:
            make_current_folder_importable()
            try:
                importlib.import_module(module)
            except ModuleNotFoundError as error:
                if not f"{module}.".startswith(f"{error.name}."):
                    raise
                remedy = _install_hint(module) or " Install it, or run rlexp from the folder that holds it."
                raise RequestError(f"env={self.id} needs the module {module}.{remedy}") from error
        return name

    def _check_kwargs(self, name: str, kwargs: dict[str, Any]) -> None:
        entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
        if not kwargs or entry_point is None:
            return
        creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        modes = getattr(creator, "metadata", {}).get("render_modes")
        if modes is not None and kwargs.get("render_mode") not in (None, *modes) and "rgb_array" not in modes:
            raise RequestError(f"env={self.id} cannot render as {kwargs['render_mode']}. Turn render and video off.")
        _check_arguments(creator, f"env.kwargs of {name}", kwargs)

    def check_rendering(self, env: Env) -> None:
        """Draw one frame now, since most environments find that they cannot only when they first try."""
        try:
            env.reset(seed=0)
            frame = env.render()
        except gymnasium.error.Error as error:
            raise self.explain(error) from error
        except NotImplementedError:
            raise RequestError(f"env={self.id} cannot render. Turn render and video off.") from None
        if frame is None and env.render_mode != "human":
            raise RequestError(f"env={self.id} draws no frames in rgb_array mode. Turn video off.")

    def explain(self, error: Exception) -> RequestError:
        """Turn Gymnasium's own error into one that names the remedy."""
        if isinstance(error, gymnasium.error.DependencyNotInstalled):
            return RequestError(f"env={self.id} lacks a package.{_install_hint(str(error)) or f' {error}'}")
        if isinstance(error, gymnasium.error.NameNotFound | gymnasium.error.NamespaceNotFound):
            return RequestError(
                f"There is no environment {self.id}.{suggest(self.id, gymnasium.registry)} "
                "`rlexp list envs` shows the short names; your own is env=module:Name-v0."
            )
        return RequestError(f"Cannot make env={self.id}: {error}")


def _install_hint(text: str) -> str:
    for package, extra in _EXTRA_FOR_PACKAGE.items():
        if text.lower().startswith(package):
            return f' Install the {extra} extra: pip install ".[{extra}]" in a clone of rlexp.'
    return ""


def _wrap(env: Env, wrapper: str | Blueprint) -> Env:
    arguments = {"_target_": wrapper} if isinstance(wrapper, str) else dict(wrapper)
    arguments.pop("_partial_", None)
    if "_target_" not in arguments:
        raise RequestError(f"Each of env.wrappers is module.Class or has a _target_, unlike {wrapper}.")
    name = arguments.pop("_target_")
    wrapper_class = locate(name)
    _check_arguments(wrapper_class, f"the wrapper {name}", arguments)
    return wrapper_class(env, **arguments)


def _check_arguments(creator: Callable[..., Any], owner: str, arguments: dict[str, Any]) -> None:
    parameters = inspect.signature(creator).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for key in arguments:
        if key not in parameters:
            raise RequestError(
                f"Unknown key {key} in {owner}.{suggest(key, parameters)} "
                f"It takes: {', '.join(parameters) or 'nothing'}."
            )
