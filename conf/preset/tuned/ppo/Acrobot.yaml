# @package _global_
steps: 250000
env:
  n_envs: 8
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 256
  batch_size: 128
  gae_lambda: 0.94
  learning_rate: lin_1e-3
