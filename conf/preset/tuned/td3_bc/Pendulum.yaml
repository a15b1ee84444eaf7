# @package _global_
algo:
  net_arch: [64, 64]
  batch_size: 128
  gamma: 0.98
  learning_rate: lin_2e-3
  tau: 0.02
  layer_norm: true  # without it, the critics diverge on actions that an expert never takes
  bc_alpha: 5.0
  pretrain:
    offline_updates: 20000
