# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020).
steps: 100000
env:
  n_envs: 8
algo:
  n_steps: 32
  batch_size: 256
  gae_lambda: 0.8
  gamma: 0.98
  n_epochs: 20
  ent_coef: 0.0
  learning_rate: lin_0.001
  clip_range: lin_0.2
