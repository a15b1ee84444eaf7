# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 20000
env:
  n_envs: 1
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 256
  n_steps: 8
  gamma: 0.9999
  learning_rate: 7.77e-5
  ent_coef: 4.29e-3
  clip_range: 0.1
  n_epochs: 10
  gae_lambda: 0.9
  max_grad_norm: 5
  vf_coef: 0.19
  use_sde: true
  log_std_init: -3.29
  ortho_init: false
