# @package _global_
steps: 8000
algo:
  net_arch: [64, 64]
  batch_size: 128
  gamma: 0.98
  learning_starts: 1000
  learning_rate: lin_3e-3
