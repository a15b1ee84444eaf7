# @package _global_
steps: 5000
algo:
  net_arch: [64, 64]
  batch_size: 256
  learning_rate: 1e-3
  gamma: 0.98
