# @package _global_
algo:
  net_arch: [64, 64]
  batch_size: 128
  gamma: 0.98
  learning_rate: {type: cosine, start: 2e-3}
  critic_learning_rate: 2e-3
  tau: 0.02
  pretrain:
    offline_updates: 15000
