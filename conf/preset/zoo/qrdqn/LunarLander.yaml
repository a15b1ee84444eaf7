# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 100000
buffer:
  capacity: 100000
algo:
  learning_rate: lin_1.5e-3
  batch_size: 128
  learning_starts: 10000
  gamma: 0.995
  target_update_interval: 1
  train_freq: 256
  gradient_steps: -1
  exploration_fraction: 0.24
  exploration_final_eps: 0.18
  net_arch: [256, 256]
  n_quantiles: 170
