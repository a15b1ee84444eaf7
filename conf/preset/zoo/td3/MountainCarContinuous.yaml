# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 300000
algo:
  gradient_steps: 1
  train_freq: 1
  learning_rate: 1e-3
  batch_size: 256
  net_arch: [400, 300]
  noise:
    type: ornstein_uhlenbeck
    std: 0.5
