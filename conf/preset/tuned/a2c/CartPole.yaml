# @package _global_
steps: 400000
env:
  n_envs: 16
  normalize_reward: true
algo:
  n_steps: 16
  learning_rate: lin_2e-3
