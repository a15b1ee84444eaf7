"""One file for each update rule, and what is needed to write another."""

from rlexp.learners.learner import Learner, OnPolicyLearner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, Part, Scalar, State, Target

__all__ = [
    "Learner",
    "Network",
    "OnPolicyLearner",
    "Optimization",
    "Optimizer",
    "Part",
    "Scalar",
    "State",
    "Target",
    "Update",
]
