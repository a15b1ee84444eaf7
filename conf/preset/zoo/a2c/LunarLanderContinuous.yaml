# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 5000000
env:
  n_envs: 4
  normalize_obs: true
  normalize_reward: true
algo:
  ent_coef: 0.0
  max_grad_norm: 0.5
  n_steps: 8
  gae_lambda: 0.9
  vf_coef: 0.4
  gamma: 0.99
  normalize_advantage: false
  learning_rate: lin_7e-4
  use_sde: true
  log_std_init: -2
  ortho_init: false
