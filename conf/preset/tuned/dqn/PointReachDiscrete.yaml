# @package _global_
# For buffer=her
steps: 30000
algo:
  batch_size: 128
  learning_rate: lin_4e-3
  gamma: 0.95
  train_freq: 2
  target_update_interval: 500
  exploration_final_eps: 0.2
