# @package _global_
steps: 200000
env:
  n_envs: 8
  normalize_obs: true
  normalize_reward: true  # the stages pay from 1 to 343
algo:
  n_steps: 256
  batch_size: 256
  learning_rate: 1e-3
