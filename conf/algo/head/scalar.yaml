# One value for each action
_target_: rlexp.learners.dqn.ScalarHead
