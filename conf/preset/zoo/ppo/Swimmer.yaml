# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for Swimmer-v4. Unmeasured here.
steps: 1000000
env:
  n_envs: 4
  normalize_obs: true
  normalize_reward: true
algo:
  gamma: 0.9999
  n_steps: 1024
  batch_size: 256
  learning_rate: 0.0006
  gae_lambda: 0.98
