# @package _global_
steps: 100000
env:
  n_envs: 10
  normalize_obs: true
algo:
  layer_norm: true
  learning_starts: 2000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 8
  target_update_interval: 500
  n_atoms: 21
  v_min: 0.0
  v_max: 100.0
