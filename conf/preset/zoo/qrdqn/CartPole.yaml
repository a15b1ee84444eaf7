# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 50000
buffer:
  capacity: 100000
algo:
  learning_rate: 2.3e-3
  batch_size: 64
  learning_starts: 1000
  gamma: 0.99
  target_update_interval: 10
  train_freq: 256
  gradient_steps: 128
  exploration_fraction: 0.16
  exploration_final_eps: 0.04
  net_arch: [256, 256]
  n_quantiles: 10
