# Experimental: the largest difference of Q between two states
_target_: rlexp.learners.dqn.QDifference
