# @package _global_
# On dqn's own preset the clipped loss does not learn.
steps: 150000
env:
  n_envs: 4
  normalize_obs: true
algo:
  learning_rate: lin_1e-3
  target_update_interval: 250
  learning_starts: 1000
  batch_size: 128
  gradient_steps: 8
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
