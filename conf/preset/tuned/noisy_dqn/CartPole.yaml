# @package _global_
steps: 150000
env:
  n_envs: 10
  normalize_obs: true
  normalize_reward: true
buffer:
  n_step: 3
algo:
  learning_starts: 10000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 16
  target_update_interval: 1000
