# The softmax policy, with its entropy
_target_: rlexp.learners.dqn.Soft
temperature: 0.03
