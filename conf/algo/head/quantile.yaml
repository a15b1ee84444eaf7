# @package algo
# Quantiles of the return
head:
  _target_: rlexp.learners.dqn.QuantileHead
n_quantiles: 200
