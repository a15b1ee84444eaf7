# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for Walker2d-v4. Unmeasured here.
steps: 1000000
env:
  normalize_obs: true
  normalize_reward: true
