# DQNReg: the squared error plus weight × Q
_target_: rlexp.learners.dqn.Regularised
weight: 0.1
