"""One file for each update rule, and what is needed to write another."""

from rlexp.learners.intrinsic import IntrinsicReward
from rlexp.learners.learner import Learner, OnPolicyLearner, Update
from rlexp.learners.moments import RunningMoments
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, Part, Scalar, State, Target

__all__ = [
    "IntrinsicReward",
    "Learner",
    "Network",
    "OnPolicyLearner",
    "Optimization",
    "Optimizer",
    "Part",
    "RunningMoments",
    "Scalar",
    "State",
    "Target",
    "Update",
]
