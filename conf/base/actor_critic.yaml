# @package _global_
defaults:
  - network
  - action_noise
  - off_policy
algo:
  batch_size: 256
  tau: 0.005
  n_critics: 2
  critic_learning_rate: null  # null follows learning_rate
  share_encoder: false        # true trains one encoder, with the critics' loss
