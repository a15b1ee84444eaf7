# The target copy's best action
_target_: rlexp.learners.dqn.Max
