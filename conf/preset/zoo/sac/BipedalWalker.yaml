# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
# The Zoo also sets use_expln, which rlexp lacks.
steps: 500000
buffer:
  capacity: 300000
algo:
  learning_rate: 0.00073
  batch_size: 256
  ent_coef: auto
  gamma: 0.98
  tau: 0.02
  train_freq: 64
  gradient_steps: 64
  learning_starts: 10000
  use_sde: true
  log_std_init: -3
  net_arch: [400, 300]
