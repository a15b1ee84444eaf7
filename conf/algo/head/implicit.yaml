# @package algo
# Quantiles of the return, at levels that are drawn anew each time
head:
  _target_: rlexp.learners.dqn.ImplicitHead
n_quantiles: 64
n_cosines: 64
