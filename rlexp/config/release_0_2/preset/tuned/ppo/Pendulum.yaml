# @package _global_
steps: 150000
env:
  n_envs: 8
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 256
  gamma: 0.95
  learning_rate: lin_1e-3
