"""Networks: ordinary `nn.Module`s that know no algorithm."""

from rlexp.nets.architecture import Architecture
from rlexp.nets.history import plain_rows
from rlexp.nets.masking import masked
from rlexp.nets.memory import Memory
from rlexp.nets.policy import PolicyNetwork

__all__ = ["Architecture", "Memory", "PolicyNetwork", "masked", "plain_rows"]
