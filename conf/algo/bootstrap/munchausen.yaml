# The softmax policy, and a bonus for the action taken
_target_: rlexp.learners.dqn.Soft
temperature: 0.03
alpha: 0.9  # the bonus's weight
clip: -1.0  # its lowest value, before the weight
