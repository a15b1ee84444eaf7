# @package _global_
steps: 200000
env:
  n_envs: 16
  normalize_obs: true
  normalize_reward: true
algo:
  memory_size: 32
  sequence_length: 16
  net_arch: [64]
  n_steps: 64
  batch_size: 256
  n_epochs: 8
  learning_rate: lin_2e-3
