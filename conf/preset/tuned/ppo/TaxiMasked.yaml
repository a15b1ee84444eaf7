# @package _global_
steps: 250000
env:
  n_envs: 16
  normalize_reward: true
algo:
  net_arch: [64]
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_3e-3
  ent_coef: 0.01
