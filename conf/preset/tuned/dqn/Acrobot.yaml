# @package _global_
steps: 150000
env:
  n_envs: 4
  normalize_obs: true
  normalize_reward: true
buffer:
  n_step: 3
algo:
  layer_norm: true
  learning_rate: lin_1e-3
  target_update_interval: 500
  learning_starts: 1000
  batch_size: 128
  gradient_steps: 8
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
