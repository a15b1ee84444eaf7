"""Environments, stepped so that no agent ever meets an autoreset."""

from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.vector import Envs

__all__ = ["EnvRecipe", "Envs"]
