# @package _global_
steps: 30000
env:
  n_envs: 4
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 256
  batch_size: 128
  learning_rate: lin_1e-3
