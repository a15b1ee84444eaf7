# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 200000
env:
  n_envs: 8
algo:
  gamma: 0.995
  n_steps: 5
  learning_rate: lin_0.00083
  ent_coef: 1e-5
