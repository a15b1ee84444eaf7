# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
# The Zoo also sets gSDE's use_expln, which rlexp lacks. It only matters once a log std rises above 0.
steps: 50000
buffer:
  capacity: 50000
algo:
  learning_rate: 3e-4
  batch_size: 512
  ent_coef: 0.1
  train_freq: 32
  gradient_steps: 32
  gamma: 0.9999
  tau: 0.01
  learning_starts: 0
  use_sde: true
  log_std_init: -3.67
  net_arch: [64, 64]
