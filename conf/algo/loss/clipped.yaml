# DQNClipped
_target_: rlexp.learners.dqn.Clipped
