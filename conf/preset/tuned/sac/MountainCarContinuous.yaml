# @package _global_
steps: 40000
algo:
  net_arch: [64, 64]
  batch_size: 128
  learning_starts: 0
  train_freq: 32
  gradient_steps: 32
  tau: 0.01
  gamma: 0.9999
  ent_coef: 0.1
  use_sde: true
  log_std_init: -3.67
