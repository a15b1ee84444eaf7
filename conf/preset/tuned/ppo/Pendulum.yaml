# @package _global_
steps: 300000
env:
  n_envs: 16
  normalize_reward: true
algo:
  n_steps: 128
  batch_size: 128
  gamma: 0.95
  learning_rate: lin_2e-3
  ent_coef: 0.003
