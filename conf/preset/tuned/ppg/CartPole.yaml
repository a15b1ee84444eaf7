# @package _global_
steps: 100000
env:
  n_envs: 8
algo:
  gamma: 0.99
  learning_rate: lin_1e-3
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  n_policy_iterations: 8
  n_aux_epochs: 2
  aux_batch_size: 256
