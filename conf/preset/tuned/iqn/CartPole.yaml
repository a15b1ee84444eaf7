# @package _global_
steps: 80000
env:
  n_envs: 10
  normalize_obs: true
  normalize_reward: true
buffer:
  n_step: 3
algo:
  learning_starts: 2000
  batch_size: 64
  learning_rate: lin_1e-3
  gradient_steps: 3
  target_update_interval: 500
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
  n_quantiles: 8
  n_cosines: 16
