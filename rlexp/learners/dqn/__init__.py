"""DQN as one learner whose head, bootstrap and loss are independent parts."""

from rlexp.learners.dqn.average_reward import AverageReward
from rlexp.learners.dqn.bootstraps import Bootstrap, Double, Max, NextAction, QDifference, Soft
from rlexp.learners.dqn.heads import CategoricalHead, Head, ImplicitHead, QuantileHead, ScalarHead
from rlexp.learners.dqn.learner import DQN
from rlexp.learners.dqn.scalar_losses import Clipped, Fit, Huber, Regularised, ScalarLoss, Squared

__all__ = [
    "DQN",
    "AverageReward",
    "Bootstrap",
    "CategoricalHead",
    "Clipped",
    "Double",
    "Fit",
    "Head",
    "Huber",
    "ImplicitHead",
    "Max",
    "NextAction",
    "QDifference",
    "QuantileHead",
    "Regularised",
    "ScalarHead",
    "ScalarLoss",
    "Soft",
    "Squared",
]
