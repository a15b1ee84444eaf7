# @package _global_
# Rewards stay raw: the loss's own penalty would outweigh normalised ones.
steps: 100000
env:
  n_envs: 10
  normalize_obs: true
buffer:
  n_step: 3
algo:
  net_arch: [64, 64]
  learning_starts: 2000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 10
  target_update_interval: 1000
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
