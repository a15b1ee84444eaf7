# The squared error
_target_: rlexp.learners.dqn.Squared
