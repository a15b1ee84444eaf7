# @package _global_
steps: 500000
env:
  n_envs: 16
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 256
  batch_size: 128
  gamma: 0.999
  gae_lambda: 0.98
  ent_coef: 0.01
  learning_rate: lin_1e-3
