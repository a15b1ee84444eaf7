# @package _global_
steps: 60000
env:
  n_envs: 4
  normalize_obs: true
buffer:
  n_step: 3
algo:
  net_arch: [64, 64]
  batch_size: 128
  learning_starts: 1000
  learning_rate: lin_2e-3
  tau: 0.02
  target_entropy_scale: 0.7
