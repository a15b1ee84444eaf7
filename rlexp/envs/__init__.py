"""Environments, stepped so that no agent ever meets an autoreset."""

from typing import TYPE_CHECKING, Any

from rlexp.envs.frames import FrameStack
from rlexp.envs.locomotion import Locomotion
from rlexp.envs.recipe import EnvRecipe

if TYPE_CHECKING:
    from rlexp.envs.vector import Envs

__all__ = ["EnvRecipe", "Envs", "FrameStack", "Locomotion"]


def __getattr__(name: str) -> Any:
    """`Envs` needs PyTorch, which an environment's own process does without."""
    if name != "Envs":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rlexp.envs.vector import Envs

    return Envs
