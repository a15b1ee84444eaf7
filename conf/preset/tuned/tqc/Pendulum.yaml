# @package _global_
steps: 10000
algo:
  net_arch: [64, 64]
  batch_size: 128
  gamma: 0.98
  learning_starts: 1000
  learning_rate: lin_3e-3
  tau: 0.02
  n_quantiles: 10
  top_quantiles_to_drop_per_net: 1
