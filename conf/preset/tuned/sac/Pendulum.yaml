# @package _global_
steps: 8000
algo:
  net_arch: [64, 64]
  batch_size: 128
  learning_rate: 3e-3
  gamma: 0.98
