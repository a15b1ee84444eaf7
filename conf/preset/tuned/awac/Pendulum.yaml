# @package _global_
steps: 5000
algo:
  net_arch: [64, 64]
  learning_rate: 1e-3
  gamma: 0.98
  beta: 10.0
  pretrain: {clone_updates: 2000, offline_updates: 20000}
