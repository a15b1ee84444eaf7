# The action that was taken next
_target_: rlexp.learners.dqn.NextAction
