# @package _global_
steps: 10000
algo:
  net_arch: [64, 64]
  batch_size: 128
  learning_rate: lin_6e-3
  gamma: 0.98
