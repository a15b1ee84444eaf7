# @package _global_
steps: 100000
env:
  n_envs: 10
  normalize_obs: true
buffer:
  n_step: 3
algo:
  layer_norm: true
  learning_starts: 2000
  batch_size: 64
  learning_rate: lin_1e-3
  gradient_steps: 8
  target_update_interval: 1000
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
  n_quantiles: 8
  n_cosines: 16
