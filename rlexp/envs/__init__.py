"""Environments, stepped so that no agent ever meets an autoreset."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlexp.envs.frames import FrameStack
from rlexp.envs.locomotion import Locomotion
from rlexp.envs.recipe import EnvRecipe

if TYPE_CHECKING:
    from rlexp.envs.tensor_env import TensorEnv
    from rlexp.envs.vector import Envs

__all__ = ["EnvRecipe", "Envs", "FrameStack", "Locomotion", "TensorEnv"]
_NEEDING_PYTORCH = {"Envs": "vector", "TensorEnv": "tensor_env"}  # which a worker does without


def __getattr__(name: str) -> Any:
    if name not in _NEEDING_PYTORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEEDING_PYTORCH[name]}"), name)
