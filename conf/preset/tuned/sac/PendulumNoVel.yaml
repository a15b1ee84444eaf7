# @package _global_
steps: 30000
env:
  n_envs: 2
  normalize_reward: true
algo:
  memory: gru
  memory_size: 32
  sequence_length: 8
  net_arch: [64, 64]
  batch_size: 128
  gradient_steps: 2
  learning_rate: lin_2e-3
  gamma: 0.98
  learning_starts: 1000
  tau: 0.01
