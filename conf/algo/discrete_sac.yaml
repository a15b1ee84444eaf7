# @package _global_
# Soft Actor-Critic (discrete actions)
defaults:
  - /base/network
  - /base/off_policy
algo:
  _target_: rlexp.learners.discrete_sac.DiscreteSAC
  net_arch: [256, 256]
  learning_rate: 3e-4
  critic_learning_rate: null  # null follows learning_rate
  optimizer_kwargs: {eps: 1e-4}
  batch_size: 64
  tau: 0.005
  n_critics: 2
  ent_coef: auto              # learned from 1; auto_0.1 starts there; a number is fixed
  target_entropy_scale: 0.89  # of the largest entropy; too high a share drives ent_coef up without limit
