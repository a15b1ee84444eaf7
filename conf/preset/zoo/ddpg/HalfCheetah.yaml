# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for HalfCheetah-v4. Unmeasured here.
steps: 1000000
algo:
  learning_starts: 10000
  train_freq: 1
  gradient_steps: 1
  learning_rate: 0.001
  batch_size: 256
  net_arch: [400, 300]
  noise: {type: gaussian, std: 0.1}
