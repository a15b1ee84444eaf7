"""Networks: ordinary `nn.Module`s that know no algorithm."""

from rlexp.nets.architecture import Architecture
from rlexp.nets.policy import PolicyNetwork

__all__ = ["Architecture", "PolicyNetwork"]
