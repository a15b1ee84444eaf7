# The trained network's best action
_target_: rlexp.learners.dqn.Double
