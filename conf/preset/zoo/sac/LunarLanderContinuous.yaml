# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 500000
buffer:
  capacity: 1000000
algo:
  batch_size: 256
  learning_rate: lin_7.3e-4
  ent_coef: auto
  gamma: 0.99
  tau: 0.01
  train_freq: 1
  gradient_steps: 1
  learning_starts: 10000
  net_arch: [400, 300]
