# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 1000000
env:
  n_envs: 16
  normalize_obs: true
  normalize_reward: true
algo:
  ent_coef: 0.0
