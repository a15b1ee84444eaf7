# @package _global_
steps: 100000
env:
  n_envs: 8
algo:
  net_arch: [64]
  batch_size: 64
  train_freq: 1
  learning_rate: lin_3e-3
  gamma: 0.95
  learning_starts: 2000
  target_update_interval: 500
  exploration_fraction: 0.3
