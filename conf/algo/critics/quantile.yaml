# @package algo
# Quantiles of the return, of which the largest are dropped from the target
critics:
  _target_: rlexp.learners.critic_heads.QuantileCritics
n_quantiles: 25
top_quantiles_to_drop_per_net: 2
