# @package _global_
# For buffer=her
steps: 10000
algo:
  net_arch: [64, 64]
  batch_size: 128
  learning_rate: 2e-3
  gamma: 0.95
  tau: 0.02
