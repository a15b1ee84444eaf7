# @package _global_
steps: 100000
env:
  n_envs: 10
  normalize_obs: true
algo:
  learning_starts: 10000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 8
  target_update_interval: 1000
  n_atoms: 21
  v_min: 0.0
  v_max: 100.0
