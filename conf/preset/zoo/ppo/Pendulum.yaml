# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 100000
env:
  n_envs: 4
algo:
  n_steps: 1024
  gae_lambda: 0.95
  gamma: 0.9
  n_epochs: 10
  ent_coef: 0.0
  learning_rate: 1e-3
  clip_range: 0.2
  use_sde: true
  sde_sample_freq: 4
