# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 10000000
buffer:
  capacity: 100000
algo:
  learning_rate: 0.0001
  batch_size: 32
  learning_starts: 100000
  target_update_interval: 1000
  train_freq: 4
  gradient_steps: 1
  exploration_fraction: 0.1
  exploration_final_eps: 0.01
  net_arch: []
