# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 100000
env:
  n_envs: 4
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 100
  ent_coef: 0.0
  use_sde: true
  sde_sample_freq: 16
  log_std_init: 0.0
  ortho_init: false
