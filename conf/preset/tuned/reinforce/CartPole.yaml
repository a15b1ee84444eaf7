# @package _global_
steps: 300000
env:
  n_envs: 8
algo:
  net_arch: [64, 64]
  n_steps: 250
  learning_rate: lin_5e-3
  normalize_advantage: true
