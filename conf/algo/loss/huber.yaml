# Squared within ±1, linear beyond
_target_: rlexp.learners.dqn.Huber
