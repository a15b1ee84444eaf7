# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 300000
buffer:
  capacity: 200000
algo:
  gamma: 0.98
  learning_starts: 10000
  gradient_steps: 1
  train_freq: 1
  learning_rate: 1e-3
  net_arch: [400, 300]
  noise:
    type: gaussian
    std: 0.1
