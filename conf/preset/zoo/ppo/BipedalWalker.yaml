# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 5000000
env:
  n_envs: 32
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 2048
  batch_size: 64
  gae_lambda: 0.95
  gamma: 0.999
  n_epochs: 10
  ent_coef: 0.0
  learning_rate: 0.0003
  clip_range: 0.18
