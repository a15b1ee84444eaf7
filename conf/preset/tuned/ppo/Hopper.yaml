# @package _global_
# PPO's defaults, with normalisation and a falling rate.
steps: 1000000
env:
  n_envs: 4
  normalize_obs: true
  normalize_reward: true
algo:
  n_steps: 512
  learning_rate: lin_3e-4
