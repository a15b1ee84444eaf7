# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 10000000
env:
  n_envs: 8
algo:
  n_steps: 128
  n_epochs: 4
  batch_size: 256
  learning_rate: lin_2.5e-4
  clip_range: lin_0.1
  vf_coef: 0.5
  ent_coef: 0.01
  net_arch: []
