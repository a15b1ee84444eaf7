# @package _global_
steps: 14000
algo:
  net_arch: [64, 64]
  batch_size: 128
  learning_rate: 3e-3
  gamma: 0.98
  learning_starts: 1000
  tau: 0.02
