# @package _global_
steps: 120000
env:
  n_envs: 4
  normalize_obs: true
buffer:
  capacity: 20000
  n_step: 3
algo:
  learning_rate: lin_2e-3
  target_update_interval: 600
  learning_starts: 1000
  batch_size: 128
  gradient_steps: 8
  exploration_fraction: 0.2
  exploration_final_eps: 0.05
  n_quantiles: 10
